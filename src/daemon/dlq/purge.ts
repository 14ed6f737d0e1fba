import type { Config } from '../../config/load.ts'
import { type DropReport, dropLetters } from '../../dead-letters/purge.ts'
import { sweepLetters } from '../../dead-letters/sweep.ts'
import { checkFilter } from './list.ts'
import { type LetterQuery, letterTables, openLetters, UnknownLetterError } from './query.ts'
import { resolveQuery } from './resolve-query.ts'
import { letterRuns } from './runs.ts'

export interface PurgeQuery extends LetterQuery {
  /** Without it, nothing is changed and the result is a preview. */
  apply?: boolean
  /** Gets the number of letters found so far. */
  onProgress?(letters: number): void
}

export interface PurgeResult {
  applied: boolean
  /** The letters that were erased, or would be. */
  letters: number
  /** The superseded and orphaned files that were deleted. A preview counts only those that are so already. */
  files: number
}

/** Erases the matching letters and every stored copy of them. The audit counts them as discarded. */
export async function purgeLetters(config: Config, written: PurgeQuery = {}): Promise<PurgeResult> {
  const query = await resolveQuery(config, written, { erases: true })
  const { apply = false, filter, log, signal, onProgress } = query
  // The id may be that of a purge which was killed before its sweep, so the sweep goes ahead.
  const unknown = await checkFilter(config, query).catch((error) =>
    error instanceof UnknownLetterError ? error : Promise.reject(error),
  )
  let [letters, files] = [0, 0]
  for await (const run of apply || unknown ? [] : letterRuns(config, query)) {
    letters += run.letters.length
    onProgress?.(letters)
  }
  for (const each of await letterTables(config, query.dataset)) {
    const { table, store, external } = await openLetters(config, each, log)
    if (apply && !unknown) {
      const steps = { signal, onProgress: (report: DropReport) => onProgress?.(letters + report.letters) }
      const dropped = await dropLetters(table, store, filter, steps)
      letters += dropped.letters
    }
    files += (await sweepLetters(table, { external, signal, preview: !apply })).files
  }
  if (unknown) throw unknown
  return { applied: apply, letters, files }
}
