import { fixed, formatTable, median } from '../bench/report.mjs'

const PERIODS = 6
/** A shorter run mostly shows a process warming up. */
const JUDGED_FROM_MINUTES = 20
const MEMORY_GROWTH = 1.1
const MORE_FILES = 5

/** The medians of memory and open files in each of some equal periods. */
function usage({ samples }, minutes, periods) {
  const length = (minutes * 60_000) / periods
  return Array.from({ length: periods }, (_, period) => {
    const within = samples.filter(({ at }) => Math.floor(at / length) === period)
    return { mebibytes: median(within.map((each) => each.mebibytes)), files: median(within.map((each) => each.files)) }
  })
}

/** Compares the last third of the first daemon's life with the middle one. */
export function growthProblems({ daemons: [survivor], minutes }) {
  if (minutes < JUDGED_FROM_MINUTES) return []
  const [, middle, last] = usage(survivor, minutes, 3)
  return [
    last.mebibytes > middle.mebibytes * MEMORY_GROWTH &&
      `${survivor.name} grew from ${fixed(middle.mebibytes)} to ${fixed(last.mebibytes)} MiB`,
    last.files > middle.files + MORE_FILES && `${survivor.name} grew from ${middle.files} to ${last.files} open files`,
  ].filter(Boolean)
}

/** What adds up over runs. */
export function countsOf({ minutes, faults, found }) {
  const kinds = Object.entries(faults)
  const met = kinds.reduce((sum, [, { isFault, met }]) => sum + (isFault ? met : 0), 0)
  return { minutes, 'faults met': met, ...found, ...Object.fromEntries(kinds.map(([kind, { met }]) => [kind, met])) }
}

export const formatCounts = (heading, counts) =>
  [
    '',
    ...formatTable(
      [heading, ''],
      Object.entries(counts).map(([name, count]) => [name, fixed(count)]),
    ),
  ].join('\n')

export function formatCampaign({ store, minutes, faults, daemons, transactions }) {
  const faultRows = Object.entries(faults).map(([kind, { injected, met }]) => [kind, fixed(injected), fixed(met)])
  const ends = Array.from({ length: PERIODS }, (_, period) => `to ${fixed((minutes * (period + 1)) / PERIODS, 1)} min`)
  const usageRows = daemons.map((daemon) => [
    daemon.name,
    fixed(daemon.counts.starts),
    fixed(daemon.counts.commits),
    ...usage(daemon, minutes, PERIODS).map(({ mebibytes, files }) => `${fixed(mebibytes)}, ${fixed(files)}`),
  ])
  const outcomes = ['committed', 'aborted', 'unknown'].map(
    (outcome) => `${fixed(Object.values(transactions).filter((each) => each.outcome === outcome).length)} ${outcome}`,
  )
  return [
    `\nTables on ${store}, ${minutes} minutes\n`,
    ...formatTable(['fault', 'injected', 'met'], faultRows),
    '',
    ...formatTable(['median MiB, open files', 'starts', 'commits', ...ends], usageRows),
    '',
    `Transactions: ${outcomes.join(', ')}.`,
  ].join('\n')
}
