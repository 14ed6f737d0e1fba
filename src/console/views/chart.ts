import { DAY, HOUR } from '../../core/clock.ts'
import { sumOf } from '../../core/sum.ts'
import { html } from '../html.ts'
import { number } from './parts.ts'

/** In pixels. Widths are shares of the chart's, so that its text keeps its size on any screen. */
const [HEIGHT, TOP, BOTTOM] = [180, 10, 154]
const LEAST_SLOTS = 30
const MOST_LABELS = 6
const [SECOND, MINUTE] = [1000, 60_000]

interface Bar {
  start: number
  /** From the bottom up. `kind` is the class that colours it. */
  pieces: { kind: string; value: number }[]
  /** What it says when pointed at, after its time. */
  text: string
  href?: string
}

/** Bars over time. They are in order, and start at multiples of the interval. */
export function barChart(bars: Bar[], interval: number, description: string) {
  const last = bars[bars.length - 1].start
  const slots = Math.max((last - bars[0].start) / interval + 1, LEAST_SLOTS)
  const first = last - (slots - 1) * interval
  const top = roundUp(Math.max(1, ...bars.map(({ pieces }) => sumOf(pieces, ({ value }) => value))))
  const across = (count: number) => `${((100 * count) / slots).toFixed(3)}%`
  const y = (value: number) => BOTTOM - (value / top) * (BOTTOM - TOP)

  const grid = [0, top / 2, top].map(
    (value) => html`<line x1="0" x2="100%" y1="${y(value)}" y2="${y(value)}"/>
      <text x="-8" y="${y(value) + 4}" text-anchor="end">${compact(value)}</text>`,
  )
  const stride = Math.ceil(slots / MOST_LABELS)
  const labels = Array.from({ length: Math.ceil(slots / stride - 0.7) }, (_, index) => {
    const text = labelOf(first + index * stride * interval, interval)
    return html`<text class="${index % 3 > 0 && 'wide'}" x="${across(index * stride)}" y="${HEIGHT - 6}">${text}</text>`
  })
  const columns = bars.map(({ start, pieces, text, href }) => {
    const slot = (start - first) / interval
    let below = 0
    const stack = pieces.map(({ kind, value }) => {
      // One among a million must still show.
      const height = Math.max(BOTTOM - y(value), 1.5)
      below += height
      return html`<rect class="${kind}" x="${across(slot + 0.06)}" y="${BOTTOM - below}" width="${across(0.88)}" height="${height}"/>`
    })
    const bar = html`<title>${labelOf(start, interval)}: ${text}</title>
      <rect class="slot" x="${across(slot)}" y="${TOP}" width="${across(1)}" height="${BOTTOM - TOP}"/>${stack}`
    return href
      ? html`<a href="${href}" data-key="${start}">${bar}</a>`
      : html`<g class="bar" role="img" data-key="${start}">${bar}</g>`
  })
  return html`<div class="plot"><svg class="chart" height="${HEIGHT}" role="group" aria-label="${description}">
    <g aria-hidden="true">${grid}${labels}</g>${columns}
  </svg></div>`
}

/** Undefined for a time that no date can hold. */
const toTheSecond = (millis: number) =>
  (new Date(millis).toJSON() as string | null)?.replace('T', ' ').slice(0, -'.000Z'.length)

/** As the filters take it. */
export const toTheMinute = (millis: number) => toTheSecond(millis)?.slice(0, -':00'.length)

function labelOf(start: number, interval: number) {
  if (interval < MINUTE) return toTheSecond(start)?.slice(-'00:00:00'.length)
  return toTheMinute(start)?.slice(0, interval >= DAY ? -' 00:00'.length : undefined)
}

const UNITS = Object.entries({ day: DAY, hour: HOUR, minute: MINUTE })

/** The largest that the span holds. */
export function unitOf(span: number): { unit: string; size: number } {
  const [unit, size] = UNITS.find(([, size]) => span >= size) ?? ['second', SECOND]
  return { unit, size }
}

/** As it follows "per". */
export function lengthOf(interval: number): string {
  const { unit, size } = unitOf(interval)
  return interval === size ? unit : `${number(interval / size)} ${unit}s`
}

const INTERVALS = [1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 43_200].map((seconds) => seconds * SECOND)

/** The shortest round interval that is at least this long. */
export const roundInterval = (least: number) => INTERVALS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY

/** To a round number whose half is whole. */
function roundUp(value: number): number {
  const step = Math.max(2, 10 ** Math.floor(Math.log10(value)) / (value < 100 ? 1 : 5))
  return Math.ceil(value / step) * step
}

const compact = (value: number) => value.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: 3 })
