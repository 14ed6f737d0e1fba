import type { Config } from '../../config/load.ts'
import type { Dataset } from '../../lake/lake.ts'
import { type CauseGroup, CauseGroups, filterOfGroup, largestFirst } from '../../letters/cause-groups.ts'
import { digestOf } from '../../letters/digest.ts'
import { type LetterTimeline, Timeline } from '../../letters/timeline.ts'
import { cachedRuns, idAt, LeftOut, type LetterProblem, type LetterQuery } from './query.ts'
import { type Remedy, type ReplayOptions, remedyFor } from './remedy.ts'
import { resolveQuery } from './resolve-query.ts'

export interface SummaryQuery extends LetterQuery {
  onProgress?(letters: number): void
}

export interface SummaryGroup extends Omit<CauseGroup, 'first' | 'last'> {
  /** The table that keeps them. */
  dataset: string
  /** The span of the events' timestamps in ISO 8601; null if none has one. */
  first: string | null
  last: string | null
  remedy: Remedy
}

export interface LetterSummary {
  total: number
  /** The largest first. */
  groups: SummaryGroup[]
  timeline: LetterTimeline
  /** The tables and letter files that cannot be read. The counts lack their letters. */
  problems: LetterProblem[]
}

/** Counts the matching letters by topic, cause, schema and field, and by time and cause. */
export async function summarizeLetters(config: Config, written: SummaryQuery = {}): Promise<LetterSummary> {
  const leftOut = new LeftOut(written)
  const query = await resolveQuery(config, { ...written, onUnreadable: leftOut.onUnreadable })
  await leftOut.checkFilter(query)
  const byDataset = new Map<Dataset, CauseGroups>()
  const timeline = new Timeline()
  let total = 0
  for await (const run of cachedRuns(query)) {
    const causes = byDataset.get(run.dataset) ?? new CauseGroups()
    byDataset.set(run.dataset, causes)
    for (const digest of run.known ?? digestOf(run.letters)) {
      causes.add(run.topic, digest, () => idAt(run, digest.firstOffset))
      timeline.add(digest)
      total += digest.count
    }
    query.onProgress?.(total)
  }
  const groups = [...byDataset].flatMap(([dataset, { groups }]) => groups.map((group) => describeGroup(group, dataset)))
  return { total, groups: groups.sort(largestFirst), timeline: timeline.result(), problems: leftOut.problems }
}

export function describeGroup(group: CauseGroup, dataset: Dataset, given?: ReplayOptions): SummaryGroup {
  const messages = group.messages.toSorted(largestFirst)
  const [first, last] = [group.first, group.last].map((time) => (time === null ? null : new Date(time).toJSON()))
  const findsOthers = group.stored !== undefined || group.topic === undefined
  // Trimming helps only where the letters' own cause may be bytes that are left over, which lie in no field.
  const { code, path } = group.stored ?? group
  const isIdle = given?.transform === 'builtin:trim' && !given.writerSchema && (code !== 'MALFORMED_BODY' || path)
  const needed = isIdle ? { ...given, transform: undefined } : given
  const remedy = remedyFor(group, dataset, { filter: filterOfGroup(group), findsOthers, given: needed })
  return { dataset: dataset.name, ...group, messages, first, last, remedy }
}
