import { NonRecoverableEventError } from '../../core/errors.ts'
import type { Header } from '../../core/event.ts'

// The headers of an ingested file's events. They are stored in its letters, which must make sense without the file.
export const SCHEMA_HEADER = 'flume.avro.schema.literal'
const DAMAGE_HEADER = 'sluice.damagedBlock'
const CODEC_HEADER = 'avro.codec'

export interface Damage {
  code: 'MALFORMED_BODY' | 'LIMIT_EXCEEDED'
  message: string
}

export function damageAt(position: number, why: string, code: Damage['code'] = 'MALFORMED_BODY'): Damage {
  const state = code === 'MALFORMED_BODY' ? 'is damaged' : 'is too large'
  return { code, message: `the block at byte ${position} of the file ${state}: ${why}` }
}

export const recordHeaders = (schema: string): Header[] => [{ key: SCHEMA_HEADER, value: Buffer.from(schema) }]

export const damageHeaders = (schema: string, codec: string, { code, message }: Damage): Header[] => [
  ...recordHeaders(schema),
  { key: CODEC_HEADER, value: Buffer.from(codec) },
  { key: DAMAGE_HEADER, value: Buffer.from(`${code}: ${message}`) },
]

/** A record's writer schema as text, or the fault of a damaged block, whose bytes must never pass for a record. */
export function readFileHeaders(headers: readonly Header[]): Buffer | NonRecoverableEventError | undefined {
  const find = (name: string) => headers.findLast(({ key }) => key === name)?.value ?? undefined
  const damage = find(DAMAGE_HEADER)?.toString()
  if (damage === undefined) return find(SCHEMA_HEADER)
  const code = damage.startsWith('LIMIT_EXCEEDED') ? 'LIMIT_EXCEEDED' : 'MALFORMED_BODY'
  return new NonRecoverableEventError(code, damage.replace(`${code}: `, ''), { kind: 'unreadable-block' })
}
