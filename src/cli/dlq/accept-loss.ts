import { acceptLostLetters, type LossResult } from '../../operations/letters/accept-loss.ts'
import { interruptible } from '../long-work.ts'
import { plural, printResult } from '../wording.ts'
import { type DlqOptions, withQuery } from './session.ts'

export const dlqAcceptLoss = (options: DlqOptions & { yes?: boolean }) =>
  withQuery(options, async (config, query) => {
    const result = await interruptible(config, query.log, (signal) =>
      acceptLostLetters(config, { ...query, apply: options.yes, signal }),
    )
    printResult(result, options.json, describe)
  })

function describe({ applied, tables }: LossResult): string[] {
  if (tables.length === 0) return ['No letter file is missing or damaged.']
  return [
    ...tables.flatMap(({ dataset, letters, losses }) => [
      `${dataset}: ${plural(letters, 'letter')} ${applied ? 'given up' : 'would be given up for good'}, as`,
      ...losses.map(({ reason }) => `  ${reason}`),
    ]),
    ...(applied
      ? []
      : [
          'This was a preview, and nothing has changed. Restore the files from a backup, or to accept the loss, add --yes.',
        ]),
  ]
}
