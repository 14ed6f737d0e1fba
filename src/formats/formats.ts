import { avro } from './avro/avro.ts'
import type { EventFormat } from './format.ts'

/**
 * The format of every schema. This is the only file that imports a format's folder. It loads the decoder, so a command
 * that reads no events imports it lazily or not at all.
 */
export const eventFormat: EventFormat = avro

export { branchIndex } from './avro/branch-index.ts'
export { isContainer, onlyRecord } from './avro/container/message.ts'
export { windowedBody, windowedSchema } from './avro/windowed.ts'
