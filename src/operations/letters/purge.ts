import type { Config } from '../../config/load.ts'
import { systemClock as clock } from '../../core/clock.ts'
import { silentLog } from '../../core/log.ts'
import { externalStore } from '../../lake/letter-store.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { eraseLetters } from '../../letters/purge.ts'
import { sweepLetters } from '../../letters/sweep.ts'
import { openStore } from '../../store/open.ts'
import { withReserve } from '../../store/store.ts'
import { Table } from '../../table/table.ts'
import { LeftOut } from './left-out.ts'
import { type LetterQuery, letterTables, UnknownLetterError } from './query.ts'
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

/**
 * Erases the matching letters and every stored copy of them. The audit counts them as discarded. It goes on past what
 * cannot be read, and then rejects unless `onUnreadable` has heard of that.
 */
export async function purgeLetters(config: Config, written: PurgeQuery = {}): Promise<PurgeResult> {
  const leftOut = new LeftOut(written)
  const query = await resolveQuery(config, { ...written, onUnreadable: leftOut.onUnreadable }, { erases: true })
  const { apply = false, filter, log, signal, onProgress } = query
  // The id may be that of a purge which was killed before its sweep, so the sweep goes ahead.
  const unknown = await leftOut
    .checkFilter(config, query)
    .catch((error) => (error instanceof UnknownLetterError ? error : Promise.reject(error)))
  let [letters, files] = [0, 0]
  for await (const run of apply || unknown ? [] : letterRuns(config, query)) {
    letters += run.letters.length
    onProgress?.(letters)
  }
  for (const each of await letterTables(config, query.dataset)) {
    await leftOut.unless(each, async () => {
      const { table, external } = await openToFree(config, each, log)
      const options = { external, signal, onProgress: (found: number) => onProgress?.(letters + found) }
      const report =
        apply && !unknown
          ? await eraseLetters(table, filter, options)
          : { letters: 0, ...(await sweepLetters(table, { ...options, preview: !apply })) }
      letters += report.letters
      files += report.files
      leftOut.add(each, report.problems)
    })
  }
  if (unknown) throw unknown
  leftOut.throwUnlessHeard()
  return { applied: apply, letters, files }
}

/** A purge must write before it can delete, also on a full disk. */
async function openToFree(config: Config, { name, dataset }: ConfiguredTable, log = silentLog) {
  const root = withReserve(await openStore(config.store.url, config.store), 'freeing')
  const table = await Table.open(root.child(name), { clock, log })
  table.assertWritable()
  const external = await externalStore(config, dataset)
  return { table, external: external && withReserve(external, 'freeing') }
}
