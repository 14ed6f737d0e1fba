import type { Command } from 'commander'
import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { DatasetReload, ReloadReport } from '../operations/reload/reload.ts'
import type { PartitionFilter } from '../operations/scope.ts'
import { interruptible, limitHeapGrowth } from './long-work.ts'
import { type GlobalOptions, JSON_RESULT, loadConfig, withPartitionFilter, YES } from './options.ts'
import { describeSpans, plural, printResult, throwIfUnmerged, withProgress } from './output.ts'

type Options = GlobalOptions &
  PartitionFilter & { from: string; to: string; replaceAll?: boolean; yes?: boolean; json?: boolean }

export function declareReload(program: Command): void {
  withPartitionFilter(program.command('reload'))
    .description("read a range of time again under today's config, and replace its rows and letters")
    .requiredOption('--from <time>', 'the earliest Kafka timestamp: an ISO time, or how long ago, as in 2h')
    .requiredOption('--to <time>', 'where the range ends; events of just this time stay')
    .option('--replace-all', 'also remove a row whose event now fails, and give that to the failure policy')
    .option(...YES)
    .option(...JSON_RESULT)
    .action((_, command) => reloadCommand(command.optsWithGlobals()))
}

async function reloadCommand({ config: file, yes: apply, json, ...options }: Options): Promise<void> {
  const { timeOf } = await import('../config/schema/values.ts')
  const { reload } = await import('../operations/reload/reload.ts')
  const { commandLogger } = await import('./logger.ts')
  const range = { from: timeOf(options.from, '--from') as number, to: timeOf(options.to, '--to') as number }
  limitHeapGrowth()
  const config = await loadConfig(file)
  const log = commandLogger(config)
  const report = await withProgress((show) =>
    interruptible(config, log, (signal) =>
      reload(config, {
        ...{ ...options, ...range, apply, log, signal },
        onProgress: ({ dataset, events }) => show?.(`${dataset}: ${plural(events, 'event')}`),
      }),
    ),
  )
  printResult(report, json, describeReport)
  throwIfUnmerged(report)
  // The reload may have been meant to take a wrong or a personal value out of them.
  const kept = sumOf(report.datasets, ({ kept }) => kept)
  if (apply && kept > 0)
    throw new NeedsAttentionError(
      `the reload has left ${plural(kept, 'row')} unchanged, for events that now fail. That is right where a replay has mended them. Otherwise correct the config, or add --replace-all`,
    )
}

function describeReport({ applied, datasets }: ReloadReport): string[] {
  const lines = datasets.flatMap((dataset) => describeDataset(dataset, applied))
  const isIdle = datasets.every(({ partitions }) => partitions.length === 0)
  return applied || isIdle ? lines : [...lines, 'This is a preview. Add --yes to do it.']
}

function describeDataset(reload: DatasetReload, applied: boolean): string[] {
  const { dataset, partitions, rows, letters, discarded, skipped, replacedRows, replacedLetters, erased, expired } =
    reload
  if (partitions.length === 0) return [`${dataset}: has read no events of this range, so there is nothing to reload`]
  const old = `${plural(replacedRows, 'row')} and ${plural(replacedLetters, 'letter')}`
  const details = [
    ...partitions.map(
      (each) =>
        `${each.topic}/${each.partition}${each.epoch > 0 ? `@${each.epoch}` : ''}: offsets ${describeSpans([each])}`,
    ),
    ...Object.entries(reload.causes).map(([cause, count]) => `${plural(count, 'letter')}: ${cause}`),
    reload.kept > 0 &&
      `${plural(reload.kept, 'row')} KEPT unchanged, for events that now fail; --replace-all gives those to the failure policy`,
    discarded > 0 && `${plural(discarded, 'event')} DISCARDED by the failure policy`,
    skipped > 0 && `${plural(skipped, 'event')} skipped`,
    erased > 0 && `${plural(erased, 'event')} left out, as erased or purged before`,
    expired > 0 && `${plural(expired, 'event')} left out, as expired`,
    applied && letters > 0 && `to see the letters: ${commandLine`dlq list --dataset ${dataset}`}`,
  ]
  return [
    `${dataset}: ${applied ? 'replaced' : 'would replace'} ${old} with ${plural(rows, 'row')} and ${plural(letters, 'letter')}`,
    ...details.flatMap((line) => (line ? `  ${line}` : [])),
  ]
}
