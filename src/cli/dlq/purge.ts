import { type PurgeResult, purgeLetters } from '../../operations/letters/purge.ts'
import { interruptible } from '../long-work.ts'
import { plural, printResult } from '../wording.ts'
import { type DlqOptions, withCount, withQuery } from './session.ts'

export async function dlqPurge(options: DlqOptions & { yes?: boolean }): Promise<void> {
  await withQuery(options, async (config, query) => {
    const result = await interruptible(config, query.log, (signal) =>
      withCount('Found', (onProgress) => purgeLetters(config, { ...query, apply: options.yes, signal, onProgress })),
    )
    printResult(result, options.json, describe)
  })
}

function describe({ applied, letters, files }: PurgeResult): string[] {
  if (applied) return [`Erased ${plural(letters, 'letter')}, and deleted ${plural(files, 'file')} of old copies.`]
  return [
    `${plural(letters, 'letter')} would be erased for good, with every stored copy.`,
    ...(files > 0 ? [`${plural(files, 'file')} of old copies would be deleted too.`] : []),
    'This was a preview, and nothing has changed. To purge, add --yes.',
  ]
}
