import type { PartitionName } from '../core/source.ts'
import type { OffsetSpan } from '../lake/target.ts'
import { describeSpans } from './wording.ts'

type Jumps = PartitionName & Record<'gaps' | 'overlaps', OffsetSpan[]>

/** What `offsets set` has left in a partition's history. */
export const describeJumps = ({ topic, partition, gaps, overlaps }: Jumps): string[] => [
  ...(gaps.length > 0 ? [`${topic}/${partition}: accepted gap ${describeSpans(gaps)}`] : []),
  ...(overlaps.length > 0 ? [`${topic}/${partition}: read in more than one epoch: ${describeSpans(overlaps)}`] : []),
]
