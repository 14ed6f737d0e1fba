import { BLOCK_CODECS, type BlockCodec } from '../../../core/codecs/avro-blocks.ts'
import { OutputLimitError } from '../../../core/codecs/output-limit.ts'
import { type CauseCode, type CauseKind, messageOf, NonRecoverableEventError } from '../../../core/errors.ts'
import { LIMITS } from '../../../engine/limits.ts'
import type { RecordBlock } from '../../format.ts'
import { readFrame } from './blocks.ts'
import { MAGIC, parseHeader, SYNC_SIZE } from './header.ts'

// A Kafka message that is a whole container file.

/** Its library answers only later, and the decoder does not wait. */
const ASYNC_CODEC = 'xz'

const loaded = new Map<string, BlockCodec>()

export const isContainer = (bytes: Buffer, start: number, length: number) =>
  length >= MAGIC.length && bytes.toString('latin1', start, start + MAGIC.length) === MAGIC

const failure = (code: CauseCode, kind: CauseKind | undefined, what: string) =>
  new NonRecoverableEventError(code, `the value is an Avro container file ${what}`, { kind })
const damaged = (why: string) => failure('MALFORMED_BODY', 'container-file', `that is damaged: ${why}`)

/** The file's blocks that have records, decompressed, or why it cannot be read. After a promise, which loads a codec, ask again. */
export function unpackContainer(
  file: Buffer,
): { schema: string; blocks: RecordBlock[] } | NonRecoverableEventError | Promise<void> {
  let parsed: ReturnType<typeof parseHeader>
  try {
    parsed = parseHeader(file)
  } catch (error) {
    return failure('MALFORMED_BODY', 'invalid-encoding', `that cannot be read: ${messageOf(error)}`)
  }
  if (!parsed) return failure('MALFORMED_BODY', 'no-body', 'that ends inside its header')
  const { schema, codec, sync } = parsed.header
  const stored = blocksOf(file.subarray(parsed.size), sync)
  if (stored instanceof NonRecoverableEventError) return stored

  const load = BLOCK_CODECS.get(codec)
  if (!load) return failure('MALFORMED_BODY', 'unknown-codec', 'with a codec that Sluice lacks')
  if (codec === ASYNC_CODEC && stored.length > 0)
    return failure('LIMIT_EXCEEDED', 'unknown-codec', `with the codec ${codec}, which only ingest reads`)
  const decompress = loaded.get(codec)
  if (!decompress) return load().then((each) => void loaded.set(codec, each))

  const blocks: RecordBlock[] = []
  let room = LIMITS.eventBytes
  for (const { count, bytes: data } of stored) {
    try {
      const limit = count > 0 ? Math.max(room, 1) : 1
      const bytes = data.length === 0 ? data : (decompress(data, limit) as Buffer)
      room -= bytes.length
      if (room < 0) throw new OutputLimitError(limit)
      if (count > 0) blocks.push({ count, bytes })
      else if (bytes.length > 0) return damaged('a block of no records has bytes')
    } catch (error) {
      return error instanceof OutputLimitError && count > 0
        ? failure('LIMIT_EXCEEDED', undefined, `whose records are larger than ${LIMITS.eventBytes >> 20} MiB`)
        : damaged(`its ${codec} data cannot be read`)
    }
  }
  return { schema, blocks }
}

/** As they are stored. Blocks with neither records nor bytes are left out. */
function blocksOf(rest: Buffer, sync: Buffer): RecordBlock[] | NonRecoverableEventError {
  const blocks = []
  let records = 0
  for (let bytes = rest; bytes.length > 0; ) {
    const frame = readFrame({ bytes, left: bytes.length })
    if (typeof frame === 'string') return damaged(`of a block, ${frame}`)
    const { count, start, end } = frame
    if (!sync.equals(bytes.subarray(end, end + SYNC_SIZE))) return damaged('no sync marker follows a block')
    records += count
    if (records > LIMITS.records) return failure('LIMIT_EXCEEDED', undefined, `of more than ${LIMITS.records} records`)
    if (count > 0 || end > start) blocks.push({ count, bytes: bytes.subarray(start, end) })
    bytes = bytes.subarray(end + SYNC_SIZE)
  }
  return blocks
}
