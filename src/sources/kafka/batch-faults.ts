import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError, type SluiceError } from '../../core/errors.ts'
import type { PartitionName } from '../../core/source.ts'
import { KafkaError } from './failures.ts'

/** Packed or unpacked. */
export const LARGEST_BATCH = 256 << 20

/** Why a batch cannot be read. Its checksum is sound, so it is what the producer wrote, and will never be other. */
export class BatchFault extends Error {}

/** The batch was damaged on a disk or on its way, so another fetch, or another replica, may give it whole. */
export class BatchDamage extends BatchFault {}

export const malformed = (reason: string) => new BatchFault(`it is malformed: ${reason}`)

export const badChecksum = () => new BatchDamage('it fails its CRC check')

export const tooLarge = () => new BatchFault(`it holds more than the limit of ${LARGEST_BATCH >> 20} MiB`)

/**
 * @param offset the first that cannot be read
 * @param after the offset after the batch, if that is known
 */
export function unreadableBatch(name: PartitionName, offset: number, fault: BatchFault, after?: number): SluiceError {
  const { topic, partition } = name
  const reason = `${topic}/${partition}: cannot read the record batch at offset ${offset}: ${fault.message}`
  if (after === undefined) return new KafkaError(reason)
  const remedy = commandLine`offsets set --topic ${topic} --partition ${partition} --to ${after} --yes`
  const offsets = after - offset > 1 ? `offsets ${offset}-${after - 1}` : `offset ${offset}`
  return fault instanceof BatchDamage
    ? new KafkaError(`${reason}; unless a replica has it whole, going on means giving up ${offsets}`, { remedy })
    : new NeedsAttentionError(`${reason}; going on means giving up ${offsets}`, { remedy })
}
