import { within } from '../../core/concurrency.ts'
import { type SourcePartition, withOverrides } from '../../core/source.ts'
import type { Dataset } from '../../lake/lake.ts'
import { findLoss, positionLost } from '../../sink/holds.ts'
import { startWithin } from '../../table/positions.ts'

const SILENCE = 5000

/**
 * The partition as it is now. Its readers reject once the log has been cut, as its offsets then stand for other events
 * or never come. A reader alone notices only a cut below its own place.
 */
export async function uncut({ name, lake }: Dataset, source: SourcePartition): Promise<SourcePartition> {
  const end = async () => (await source.writtenEnd?.()) ?? (await source.range()).end
  const witness = await startWithin(source, await end())
  async function check() {
    const loss = await findLoss(witness, source, { start: 0, end: await end() })
    if (loss) throw positionLost(name, source, loss)
  }
  return withOverrides(source, {
    read(from, leaderEpoch) {
      const reader = source.read(from, leaderEpoch)
      return {
        async next() {
          for (const coming = reader.next(); ; await check()) {
            const slice = await within(SILENCE, coming, () => undefined, lake.clock)
            if ((slice?.leaderEpoch ?? -1) > (witness.leaderEpoch ?? Infinity)) await check()
            if (slice !== undefined) return slice
          }
        },
        close: () => reader.close(),
      }
    },
  })
}
