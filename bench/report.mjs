const MEGABYTE = 1e6
const MEBIBYTE = 2 ** 20

export const fixed = (number, digits = 0) =>
  number.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits })

export const verdict = (isMet) => (isMet ? 'met' : 'MISSED')

const optional = (number, digits) => (number === undefined ? '' : fixed(number, digits))

const COLUMNS = {
  'events/s': (figures) => fixed(figures.eventsPerSecond),
  'events/CPU s': (figures) => fixed(figures.eventsPerCpuSecond),
  spread: (figures) => `${fixed(100 * figures.spread)}%`,
  'MB/CPU s': (figures) => fixed(figures.megabytesPerCpuSecond, 1),
  'peak MiB': (figures) => fixed(figures.peakBytes / MEBIBYTE),
  'output MB': (figures) => fixed(figures.outputBytes / MEGABYTE, 1),
  files: (figures) => optional(figures.files),
  'size ×': (figures) => optional(figures.sizeRatio, 3),
  'scan s': (figures) => optional(figures.querySeconds?.scan, 2),
  'time filter s': (figures) => optional(figures.querySeconds?.time, 3),
  'key filter s': (figures) => optional(figures.querySeconds?.key, 3),
  'Sluice ×': (figures) => optional(figures.sluiceRatio, 2),
}

export const LEGEND = `Figures are medians over whole processes; memory is the highest peak. CPU is user plus system time.
Spread is the range of events per CPU second over its median. MB/CPU s counts the events' values, uncompressed.
Size × is the output's size over that of an untimed run of the Rust loop without delta encoding, which Sluice does not
use. Sluice's target is at most 1.05, and on 1000-way at most 5,000 files.
Scan and filters are DuckDB's times to read every column: of all rows, of ten minutes, and of one key.
Sluice × is Sluice's events per CPU second over the peer's. Its targets for rust are 2 on flat, Protobuf and JSON, 1 on
1000-way and large, and 1.5 on the others; on flat, they are 3 for java and 10 for connect and spark.
The peer rust decodes with arrow-avro, ptars-core or arrow-json; prost has its messages compiled in.
The peer iceberg is Sluice on a REST catalog, and connect-rest is Connect on the same one.`

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b)
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2
}

function figuresOf({ events, runs }, eventBytes) {
  const rates = runs.map((run) => events / run.cpuSeconds)
  const eventsPerCpuSecond = median(rates)
  return {
    eventsPerSecond: median(runs.map((run) => events / run.seconds)),
    eventsPerCpuSecond,
    range: [Math.min(...rates), Math.max(...rates)],
    spread: (Math.max(...rates) - Math.min(...rates)) / eventsPerCpuSecond,
    megabytesPerCpuSecond: (eventsPerCpuSecond * eventBytes) / MEGABYTE,
    peakBytes: Math.max(...runs.map((run) => run.peakBytes)),
    outputBytes: median(runs.map((run) => run.outputBytes)),
    files: runs[0].files && median(runs.map((run) => run.files)),
    querySeconds:
      runs[0].querySeconds &&
      Object.fromEntries(
        Object.keys(runs[0].querySeconds).map((query) => [query, median(runs.map((run) => run.querySeconds[query]))]),
      ),
    letters: runs[0].letters,
  }
}

/** Gives `figures` to each peer of a race that ran without fault. */
export function withFigures(race) {
  const results = race.results.map((result) =>
    result.skipped || result.failure ? result : { ...result, figures: figuresOf(result, race.eventBytes) },
  )
  const [ours, rust] = ['sluice', 'rust'].map((name) => results.find(({ peer }) => peer === name))
  const [sluice, rustBytes] = [ours?.figures, rust?.likeSluiceBytes]
  for (const { events, figures } of results) {
    if (rustBytes && figures && events === race.events) figures.sizeRatio = figures.outputBytes / rustBytes
    if (sluice && figures && figures !== sluice) {
      figures.sluiceRatio = sluice.eventsPerCpuSecond / figures.eventsPerCpuSecond
    }
  }
  return { ...race, results }
}

/** The lines of a Markdown table, aligned for a terminal. */
export function formatTable(header, rows) {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)))
  const rule = widths.map((width, column) => (column ? ':' : '').padStart(width, '-'))
  const pad = (cell, column) => (column ? cell.padStart(widths[column]) : cell.padEnd(widths[column]))
  return [header, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`)
}

export function formatRace({ workload, events, eventBytes, results }) {
  const rows = results
    .filter(({ figures }) => figures)
    .map(({ peer, events, figures }) => [peer, fixed(events), ...Object.values(COLUMNS).map((cell) => cell(figures))])
  return [
    `\n${workload}: ${fixed(events)} events of ${fixed(eventBytes)} bytes\n`,
    ...formatTable(['peer', 'events', ...Object.keys(COLUMNS)], rows),
    ...results.flatMap(noteOn),
    ...costOfHashing(results),
    ...costOfIceberg(results),
    '',
  ].join('\n')
}

function costOfHashing(results) {
  const [hashed, clear] = ['sluice', 'unhashed'].map((name) => results.find(({ peer }) => peer === name)?.figures)
  if (!hashed || !clear) return []
  const micros = 1e6 / hashed.eventsPerCpuSecond - 1e6 / clear.eventsPerCpuSecond
  return [`Hashing one field costs ${fixed(micros, 2)} CPU µs an event. Target: at most 1: ${verdict(micros <= 1)}`]
}

function costOfIceberg(results) {
  const [iceberg, delta, connect] = ['iceberg', 'sluice', 'connect-rest'].map(
    (name) => results.find(({ peer }) => peer === name)?.figures?.eventsPerCpuSecond,
  )
  if (!iceberg) return []
  const [toDelta, toConnect] = [delta / iceberg, iceberg / connect]
  return [
    ...(delta
      ? [`Iceberg costs ${fixed(toDelta, 3)} times Delta's CPU. Target: at most 1.05: ${verdict(toDelta <= 1.05)}`]
      : []),
    ...(connect
      ? [
          `On the same catalog Connect costs ${fixed(toConnect, 1)} times that. Target: at least 15: ${verdict(toConnect >= 15)}`,
        ]
      : []),
  ]
}

function noteOn({ peer, skipped, failure, figures }) {
  if (skipped) return `${peer} was skipped: ${skipped}`
  if (failure) return `${peer} FAILED: ${failure}`
  return figures.letters ? `${peer} kept ${fixed(figures.letters)} dead letters: every bad event, byte for byte` : []
}
