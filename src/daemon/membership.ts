import type { Membership, Source } from '../core/source.ts'
import type { Dataset } from '../lake/lake.ts'

export const ALONE: Membership = { self: 'sole', leader: 'sole', members: ['sole'], firstReaders: new Map() }

/** Undefined while the member is out of its group. */
export const membershipOf = (source: Pick<Source, 'membership'>) => ('membership' in source ? source.membership : ALONE)

/** Who reads partition 0 of the dataset's first topic. */
export function firstReaderOf({ firstReaders }: Membership, dataset: Dataset): string | undefined {
  const topics = dataset.config.topicPattern ? [...firstReaders.keys()] : dataset.topics
  const first = topics.find((topic) => firstReaders.has(topic) && dataset.reads(topic))
  return first && firstReaders.get(first)
}
