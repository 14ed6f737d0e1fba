import { type Codec, type Decompressor, loadDecompressor } from '../../../core/codecs/decompress.ts'
import { OutputLimitError } from '../../../core/codecs/output-limit.ts'
import { commandLine } from '../../../core/command-line.ts'
import { messageOf, NeedsAttentionError, type SluiceError } from '../../../core/errors.ts'
import type { PartitionName } from '../../../core/source.ts'
import { KafkaError } from '../failures.ts'

/** Compressed or not. */
export const LARGEST_BATCH = 256 << 20

/** Why a batch cannot be read. Its checksum is sound, so it is what the producer wrote, and will never be other. */
export class BatchFailure extends Error {}

/** The batch was damaged on a disk or on its way, so another fetch, or another replica, may give it whole. */
export class BatchDamage extends BatchFailure {}

export const malformed = (reason: string) => new BatchFailure(`it is malformed: ${reason}`)

export const badChecksum = () => new BatchDamage('it fails its CRC check')

export const tooLarge = () => new BatchFailure(`it holds more than the limit of ${LARGEST_BATCH >> 20} MiB`)

/**
 * @param offset the first that cannot be read
 * @param after the offset after the batch, if that is known
 */
export function unreadableBatch(
  name: PartitionName,
  offset: number,
  failure: BatchFailure,
  after?: number,
): SluiceError {
  const { topic, partition } = name
  const reason = `${topic}/${partition}: cannot read the record batch at offset ${offset}: ${failure.message}`
  if (after === undefined) return new KafkaError(reason)
  // Only a preview: pasted again after the partition has gone on, it would rewind and double events.
  const remedy = commandLine`offsets set --topic ${topic} --partition ${partition} --to ${after}`
  const offsets = after - offset > 1 ? `offsets ${offset}-${after - 1}` : `offset ${offset}`
  return failure instanceof BatchDamage
    ? new KafkaError(`${reason}; unless a replica has it whole, going on means giving up ${offsets}`, { remedy })
    : new NeedsAttentionError(`${reason}; going on means giving up ${offsets}`, { remedy })
}

/** By their number in a batch's attributes. */
const CODECS: (Codec | undefined)[] = [undefined, 'gzip', 'snappy', 'lz4', 'zstd']
const decompressors: Decompressor[] = []

/** Loads the codecs whose bits are set. */
export async function loadCodecs(bits: number): Promise<void> {
  for (const [number, codec] of CODECS.entries()) {
    if (codec && bits & (1 << number)) decompressors[number] ??= await loadDecompressor(codec)
  }
}

export function decompressRecords(codec: number, bytes: Buffer): Buffer {
  if (!CODECS[codec]) throw new BatchFailure(`its compression codec, ${codec}, is unknown`)
  try {
    return decompressors[codec](bytes, LARGEST_BATCH)
  } catch (error) {
    if (error instanceof OutputLimitError) throw tooLarge()
    throw new BatchFailure(`its ${CODECS[codec]} data cannot be decompressed: ${messageOf(error)}`)
  }
}
