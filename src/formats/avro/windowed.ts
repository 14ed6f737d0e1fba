import { varint } from '../../core/slice.ts'

const TIME = '{"type":"long","logicalType":"timestamp-millis"}'

/** A key together with its window. It has no namespace, which the key's own names would take on. */
export const windowedSchema = (key: string) =>
  `{"type":"record","name":"SluiceWindowedKey","fields":[{"name":"key","type":${key}\n},` +
  `{"name":"window_start","type":${TIME}},{"name":"window_end","type":["null",${TIME}]}]}`

/** A value of that schema. */
export const windowedBody = (key: Uint8Array, start: bigint, end: bigint | undefined) =>
  Buffer.concat([key, ...(end === undefined ? [start, 0] : [start, 1, end]).map(varint)])
