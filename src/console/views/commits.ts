import { describeBytes } from '../../core/bytes.ts'
import { roughly } from '../../core/clock.ts'
import { sumOf } from '../../core/sum.ts'
import type { CommitDescription } from '../../operations/describe/commits.ts'
import type { TableDescription } from '../../operations/describe/describe.ts'
import { type Html, html } from '../html.ts'
import { barChart, lengthOf, roundInterval, unitOf } from './chart.ts'
import { figures, note, number, table, time } from './parts.ts'

const MOST_BARS = 80
const MOST_LISTED = 20
const FORMATS = { delta: 'Delta', iceberg: 'Iceberg' }

export function commitsView({ format, version, commits }: TableDescription, ranges: Html) {
  const landings = commits.filter((each) => each.landsEvents && each.rows > 0 && each.time !== null)
  const listed = commits.slice(-MOST_LISTED).reverse()
  const rows = listed.map(({ version, time: at, operation, isOwn, files, bytes, rows, lagSeconds }) => [
    html`<code>${operation ?? '–'}</code>${!isOwn && html` <span class="note">by another engine</span>`}`,
    number(version),
    time(at),
    number(files),
    describeBytes(bytes),
    number(rows),
    lagSeconds === null ? '–' : lagText(lagSeconds),
  ])
  const headings = ['Operation', 'Version#', 'Time', 'New files#', 'Size#', 'Rows#', 'Lag#']
  return html`<div class="heading">
      ${figures({ Format: FORMATS[format], Version: number(version), 'Last commit': time(commits.at(-1)?.time) })}
      ${landings.length > 0 && ranges}
    </div>
    ${landings.length > 0 && charts(landings)}
    <details id="latest" ${landings.length === 0 && html`open`}>
      <summary>The latest ${listed.length === 1 ? 'commit' : `${listed.length} commits`}</summary>
      ${table(headings, rows, { keys: listed.map(({ version }) => String(version)) })}
    </details>`
}

const lagText = (seconds: number) => (seconds < 10 ? `${seconds.toFixed(1)} s` : roughly(1000 * seconds))

function charts(commits: CommitDescription[]) {
  const timeOf = ({ time }: CommitDescription) => Date.parse(time as string)
  const sorted = commits.toSorted((a, b) => timeOf(a) - timeOf(b))
  const gaps = sorted.slice(1).map((commit, at) => timeOf(commit) - timeOf(sorted[at]))
  // Bars that are narrower than the usual gap between commits would show holes where there were none.
  const usualGap = gaps.toSorted((a, b) => a - b)[gaps.length >> 1] ?? 0
  const interval = roundInterval(Math.max(0.9 * usualGap, sumOf(gaps, Number) / MOST_BARS))
  const buckets = new Map<number, CommitDescription[]>()
  for (const commit of sorted) {
    const start = Math.floor(timeOf(commit) / interval) * interval
    buckets.set(start, [...(buckets.get(start) ?? []), commit])
  }
  const landed = Array.from(buckets, ([start, some]) => {
    const value = sumOf(some, ({ rows }) => rows)
    return { start, pieces: [{ kind: 'rows', value }], text: `rows ${number(value)}, commits ${number(some.length)}` }
  })
  const lags = [...buckets]
    .map(([start, some]) => ({ start, seconds: Math.max(...some.map(({ lagSeconds }) => lagSeconds ?? -1)) }))
    .filter(({ seconds }) => seconds >= 0)
  return html`<div class="pair">
    <div>
      <h3>Rows landed <span class="note">per ${lengthOf(interval)}</span></h3>
      ${barChart(landed, interval, 'Rows landed over time.')}
    </div>
    <div>${lags.length > 0 ? lagChart(lags, interval) : note('The lag is not known, as these rows have no Kafka timestamps in their files’ statistics.')}</div>
  </div>`
}

function lagChart(lags: { start: number; seconds: number }[], interval: number) {
  const { unit, size } = unitOf(500 * Math.max(...lags.map(({ seconds }) => seconds)))
  const bars = lags.map(({ start, seconds }) => ({
    start,
    pieces: [{ kind: 'lag', value: (1000 * seconds) / size }],
    text: lagText(seconds),
  }))
  return html`<h3>Lag <span class="note">the age of the oldest event as it landed, in ${unit}s</span></h3>
    ${barChart(bars, interval, 'Lag over time.')}`
}
