import type { Config } from '../../config/load.ts'
import { when } from '../../core/errors.ts'
import type { Dataset } from '../../lake/lake.ts'
import { eraseLetters } from '../../letters/purge.ts'
import { sweepLetters } from '../../letters/sweep.ts'
import type { Applying } from '../scope.ts'
import { LeftOut, type LetterQuery, letterRuns, UnknownLetterError } from './query.ts'
import { resolveQuery } from './resolve-query.ts'

export interface PurgeQuery extends LetterQuery, Applying {
  /** Gets the number of letters found so far. */
  onProgress?(letters: number): void
}

export interface PurgeResult {
  applied: boolean
  /** The letters that were erased, or would be. */
  letters: number
  /** The superseded and orphaned files that were deleted. A preview counts only those that are so already. */
  files: number
  /** The current tables that lack those letters' changes for good, and are no longer `stale` for them. */
  outdated?: string[]
}

/**
 * Erases the matching letters and every stored copy of them. The audit counts them as discarded. It goes on past what
 * cannot be read, and then rejects unless `onUnreadable` has heard of that.
 */
export async function purgeLetters(config: Config, written: PurgeQuery = {}): Promise<PurgeResult> {
  const leftOut = new LeftOut(written)
  const query = await resolveQuery(config, { ...written, onUnreadable: leftOut.onUnreadable }, { erases: true })
  const { apply = false, filter, signal, onProgress } = query
  // The id may be that of a purge which was killed before its sweep, so the sweep goes ahead.
  const unknown = await leftOut.checkFilter(query).catch(when(UnknownLetterError, (error) => error))
  let [letters, files] = [0, 0]
  const outdated = new Set<string>()
  function count({ current }: Dataset, found: number) {
    letters += found
    if (current && found > 0) outdated.add(current.name)
  }
  for await (const run of apply || unknown ? [] : letterRuns(query)) {
    count(run.dataset, run.letters.length)
    onProgress?.(letters)
  }
  for (const each of query.datasets) {
    await leftOut.unless(each, async () => {
      // A purge must write before it can delete, also on a full disk.
      const dataset = each.with({ reserve: 'freeing' })
      const table = await dataset.open()
      table.assertWritable()
      const external = await dataset.externalStore()
      const options = { external, signal, onProgress: (found: number) => onProgress?.(letters + found) }
      const report =
        apply && !unknown
          ? await eraseLetters(table, filter, options)
          : { letters: 0, ...(await sweepLetters(table, { ...options, preview: !apply })) }
      count(each, report.letters)
      files += report.files
      leftOut.add(each, report.problems)
    })
  }
  if (unknown) throw unknown
  leftOut.throwUnlessHeard()
  return { applied: apply, letters, files, ...(outdated.size > 0 && { outdated: [...outdated] }) }
}
