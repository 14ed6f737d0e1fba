import { OutputLimitError } from '../../../core/codecs/output-limit.ts'
import { type CauseCode, type CauseKind, messageOf, NonRecoverableEventError } from '../../../core/errors.ts'
import { LIMITS } from '../../../engine/limits.ts'
import { readFrame } from './blocks.ts'
import { BLOCK_CODECS, type BlockCodec } from './codecs.ts'
import { MAGIC, parseHeader, SYNC_SIZE } from './header.ts'

// A Kafka message that is a whole container file. Positions, audits and replays know a row by its event's offset, so
// only a file of one record can be an event.

/** Its library answers only later, and the decoder does not wait. */
const ASYNC_CODEC = 'xz'

const loaded = new Map<string, BlockCodec>()

export const isContainer = (bytes: Buffer, start: number, length: number) =>
  length >= MAGIC.length && bytes.toString('latin1', start, start + MAGIC.length) === MAGIC

const failure = (code: CauseCode, kind: CauseKind | undefined, what: string) =>
  new NonRecoverableEventError(code, `the value is an Avro container file ${what}`, { kind })
const damaged = (why: string) => failure('MALFORMED_BODY', 'container-file', `that is damaged: ${why}`)

/** The file's one record, or why there is none. After a promise, which loads a codec, ask again. */
export function onlyRecord(file: Buffer): { schema: string; body: Buffer } | NonRecoverableEventError | Promise<void> {
  let parsed: ReturnType<typeof parseHeader>
  try {
    parsed = parseHeader(file)
  } catch (error) {
    return failure('MALFORMED_BODY', 'invalid-encoding', `that cannot be read: ${messageOf(error)}`)
  }
  if (!parsed) return failure('MALFORMED_BODY', 'no-body', 'that ends inside its header')
  const { schema, codec, sync } = parsed.header
  const blocks = blocksOf(file.subarray(parsed.size), sync)
  if (blocks instanceof NonRecoverableEventError) return blocks

  const load = BLOCK_CODECS.get(codec)
  if (!load) return failure('MALFORMED_BODY', 'unknown-codec', 'with a codec that Sluice lacks')
  if (codec === ASYNC_CODEC && blocks.length > 0)
    return failure('LIMIT_EXCEEDED', 'container-file', `with the codec ${codec}, which only ingest reads`)
  const decompress = loaded.get(codec)
  if (!decompress) return load().then((each) => void loaded.set(codec, each))

  let body: Buffer | undefined
  for (const { count, data } of blocks) {
    try {
      const bytes = data.length === 0 ? data : (decompress(data, count === 1 ? LIMITS.eventBytes : 1) as Buffer)
      if (count === 1) body = bytes
      else if (bytes.length > 0) return damaged('a block of no records has bytes')
    } catch (error) {
      return error instanceof OutputLimitError && count === 1
        ? failure('LIMIT_EXCEEDED', undefined, `whose record is larger than ${LIMITS.eventBytes >> 20} MiB`)
        : damaged(`its ${codec} data cannot be read`)
    }
  }
  return body ? { schema, body } : failure('MALFORMED_BODY', 'no-body', 'with no record')
}

/** Those of a file with one record at most. Blocks with neither records nor bytes are left out. */
function blocksOf(rest: Buffer, sync: Buffer): { count: number; data: Buffer }[] | NonRecoverableEventError {
  const blocks = []
  let records = 0
  for (let bytes = rest; bytes.length > 0; ) {
    const frame = readFrame({ bytes, left: bytes.length })
    if (typeof frame === 'string') return damaged(`of a block, ${frame}`)
    const { count, start, end } = frame
    if (!sync.equals(bytes.subarray(end, end + SYNC_SIZE))) return damaged('no sync marker follows a block')
    records += count
    if (records <= 1 && (count > 0 || end > start)) blocks.push({ count, data: bytes.subarray(start, end) })
    bytes = bytes.subarray(end + SYNC_SIZE)
  }
  if (records <= 1) return blocks
  return failure('LIMIT_EXCEEDED', 'container-file', `of ${records} records, but an event can be only one row`)
}
