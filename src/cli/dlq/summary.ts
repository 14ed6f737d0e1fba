import { summarizeLetters } from '../../operations/letters/summary.ts'
import { plural, printResult } from '../wording.ts'
import { describeGroups } from './groups.ts'
import { type DlqOptions, nothingFound, withCount, withQuery } from './session.ts'

export async function dlqSummary(options: DlqOptions): Promise<void> {
  await withQuery(options, async (config, query) => {
    const summary = await withCount('Counted', (onProgress) => summarizeLetters(config, { ...query, onProgress }))
    printResult(summary, options.json, ({ total, groups }) =>
      total === 0
        ? [nothingFound(config, query)]
        : [`${plural(total, 'dead letter')} of ${plural(groups.length, 'kind')}`, ...describeGroups(groups)],
    )
  })
}
