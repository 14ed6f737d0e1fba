// Prints an SVG chart of one or more results of `bench/main.mjs --json`.
import { readFileSync } from 'node:fs'
import { program } from 'commander'
import { fixed } from './report.mjs'

const [WIDTH, LEFT, BAR_SPACE, ROW, MARGIN] = [760, 200, 440, 22, 20]
const COLOURS = { sluice: '#1f6feb', peer: '#8c959f', ink: '#1f2328', faint: '#59636e' }
const NAMES = {
  sluice: 'Sluice',
  rust: 'Rust loop',
  prost: 'Rust loop, prost',
  unhashed: 'Sluice, without the rule',
  java: 'Java loop',
  connect: 'Kafka Connect, Iceberg',
  iceberg: 'Sluice, Iceberg',
  'connect-rest': 'Kafka Connect, REST catalog',
  spark: 'Spark, Delta',
  plain: 'Plain Node',
}

const asText = (words) => words.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`)
const text = (x, y, words, attributes = '') =>
  `<text x="${x.toFixed(1)}" y="${y}" ${attributes}>${asText(words)}</text>`
const figuresOf = (race, name) => race.results.find(({ peer }) => peer === name)?.figures

/** Bars from zero, with whiskers from `low` to `high`, and perhaps each with a dashed line at its `mark`. */
function panel({ title, note, bars }, top) {
  const scale = BAR_SPACE / Math.max(...bars.map(({ high, mark = 0 }) => Math.max(high, mark)))
  const x = (value) => (LEFT + value * scale).toFixed(1)
  const first = top + 48
  const bottom = first + bars.length * ROW
  const shapes = bars.flatMap(({ name, value, low, high, label, colour, mark }, index) => {
    const y = first + index * ROW
    return [
      text(LEFT - 8, y + 15, name, 'text-anchor="end"'),
      `<rect x="${LEFT}" y="${y + 3}" width="${(value * scale).toFixed(1)}" height="16" fill="${colour}"/>`,
      `<path d="M${x(low)} ${y + 11}H${x(high)}" stroke="${COLOURS.ink}"/>`,
      ...(mark ? [`<path d="M${x(mark)} ${y}v${ROW}" stroke="${COLOURS.ink}" stroke-dasharray="3"/>`] : []),
      text(LEFT + Math.max(high, mark ?? 0) * scale + 6, y + 15, label),
    ]
  })
  const heading = text(MARGIN, top + 16, title, 'font-size="15" font-weight="600"')
  return { shapes: [heading, text(MARGIN, top + 35, note, `fill="${COLOURS.faint}"`), ...shapes], bottom }
}

function peersPanel(race) {
  const bars = race.results
    .filter(({ figures }) => figures)
    .map(({ peer, figures: { eventsPerCpuSecond: value, range } }) => {
      const colour = COLOURS[peer] ?? COLOURS.peer
      return { name: NAMES[peer], value, low: range[0], high: range[1], label: fixed(value), colour }
    })
  return {
    title: `Events per CPU second, ${race.workload} workload`,
    note: 'Whole processes; more is better. Bars are medians, and lines span the runs.',
    bars: bars.sort((a, b) => b.value - a.value),
  }
}

function workloadsPanel(races) {
  const bars = races.map((race) => {
    const [sluice, rust] = [figuresOf(race, 'sluice'), figuresOf(race, 'rust')]
    const [low, high] = [sluice.range[0] / rust.range[1], sluice.range[1] / rust.range[0]]
    const name = race.workload.replace(/\.avsc$/, '')
    const label = `${fixed(rust.sluiceRatio, 2)}×`
    return { name, value: rust.sluiceRatio, low, high, label, colour: COLOURS.sluice, mark: 1 }
  })
  const note = 'Events per CPU second, as a ratio. The dashed line is the Rust loop.'
  return { title: 'Sluice against the Rust loop, by workload', note, bars }
}

const files = program.name('npm run -s bench:chart --').argument('<result.json...>').parse().args
const races = files.flatMap((file) => JSON.parse(readFileSync(file, 'utf8')).races)
const peerCount = (race) => race.results.filter(({ figures }) => figures).length
const fullest = races.reduce((best, race) => (peerCount(race) > peerCount(best) ? race : best))
// Of two races on one workload, the later counts.
const matched = races.filter((race) => figuresOf(race, 'rust')?.sluiceRatio)
const byWorkload = [...new Map(matched.map((race) => [race.workload, race])).values()]

let height = MARGIN
const shapes = [peersPanel(fullest), workloadsPanel(byWorkload)]
  .filter(({ bars }) => bars.length > 0)
  .flatMap((content) => {
    const { shapes, bottom } = panel(content, height)
    height = bottom + MARGIN
    return shapes
  })
console.log(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" font-family="system-ui, sans-serif" font-size="13" fill="${COLOURS.ink}">
<title>Events per CPU second of Sluice and its peers</title>
<rect width="100%" height="100%" fill="#fff"/>
${shapes.join('\n')}
</svg>`)
