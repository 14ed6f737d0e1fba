import { type Config, loadConfig } from '../../config/load.ts'
import type { Log } from '../../core/log.ts'
import { LeftOut, throwIfAny } from '../../operations/letters/left-out.ts'
import type { LetterQuery } from '../../operations/letters/query.ts'
import { letterFilterOf, type WrittenFilter } from '../../operations/letters/written-filter.ts'
import { commandLogger } from '../long-work.ts'
import type { GlobalOptions } from '../program.ts'
import { report } from '../report.ts'
import { withProgress } from '../terminal.ts'
import { plural } from '../wording.ts'

export type DlqOptions = GlobalOptions & WrittenFilter & { json?: boolean }

/** Runs a `dlq` command. What it could not read is named after its result, and makes it exit with 3. */
export async function withQuery(
  options: DlqOptions,
  work: (config: Config, query: LetterQuery & { log: Log }) => Promise<void>,
): Promise<void> {
  const filter = letterFilterOf(options)
  const config = await loadConfig(options.config)
  const { onUnreadable, problems } = new LeftOut()
  try {
    await work(config, { dataset: options.dataset, filter, log: commandLogger(config), onUnreadable })
  } catch (error) {
    if (problems.length === 0) throw error
    report(error)
  }
  throwIfAny(problems)
}

/** On a terminal, counts the letters while the work goes on. */
export function withCount<T>(verb: string, work: (onProgress?: (letters: number) => void) => Promise<T>) {
  return withProgress((show) => work(show && ((letters) => show(`${verb} ${plural(letters, 'letter')}`))))
}

export function nothingFound(config: Config, { filter = {} }: LetterQuery): string {
  const isFiltered = Object.values(filter).some((value) => value !== undefined)
  return `No dead letters ${isFiltered ? 'match' : 'found'} in ${config.store.url}`
}
