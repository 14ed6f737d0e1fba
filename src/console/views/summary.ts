import { DAY } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import { CAUSE_CODES } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { filterOfGroup } from '../../letters/cause-groups.ts'
import { MINUTE } from '../../letters/digest.ts'
import type { LetterTimeline } from '../../letters/timeline.ts'
import type { LetterSummary, SummaryGroup } from '../../operations/letters/summary.ts'
import type { Form } from '../form.ts'
import { html, link } from '../html.ts'
import { causeLabel, command, note, number, remedyView, time } from './parts.ts'

const MOST_KINDS = 12

/** The largest groups of a summary, each with its remedy. */
export function kindsView(groups: SummaryGroup[]) {
  const unshown = groups.length - MOST_KINDS
  return html`${groups.slice(0, MOST_KINDS).map(kindView)}
    ${unshown > 0 && [note(`Smaller groups that are not shown: ${number(unshown)}.`), command(commandLine`dlq summary --json`)]}`
}

function kindView(group: SummaryGroup) {
  const { dataset, topic, code, schemaId, path, wording, count, messages, first, last, example, remedy } = group
  const only = filterOfGroup({ topic, code, schemaId, path, wording })
  const href = link('letters', {
    dataset,
    topic,
    cause: code,
    'schema-id': only.schemaId,
    field: only.field,
    message: only.message,
  })
  const place = [dataset, topic && topic !== dataset && `topic ${topic}`, schemaId && `schema ${schemaId}`, path]
  return html`<article class="kind" data-key="${href}">
    <a class="count" href="${href}" title="List these letters">${number(count)}</a>
    <div>
      <h3>${causeLabel(code)} ${place.filter(Boolean).join(' · ')}</h3>
      ${messages.map(({ message }) => html`<p>${message}</p>`)}
      ${note([
        first && [time(first), first !== last && [' to ', time(last)], ' · '],
        html`<a href="${link('letter', { dataset, id: example })}">see one</a>`,
      ])}
    </div>
    <div>${remedyView(remedy)}</div>
  </article>`
}

/** In pixels. Widths are shares of the chart's, so that its text keeps its size on any screen. */
const [HEIGHT, TOP, BOTTOM] = [180, 10, 154]
const LEAST_SLOTS = 30
const MOST_LABELS = 6
const HOUR = 60 * MINUTE

/** Letters over time, stacked by cause. Each bar and each cause leads to its letters. */
export function chart({ total, groups, timeline }: LetterSummary, form: Form) {
  const legend = CAUSE_CODES.map((cause) => {
    const count = sumOf(groups, (group) => (group.code === cause ? group.count : 0))
    const href = link('letters', { ...form, cause })
    return count > 0 && html`<a href="${href}" data-key="${cause}">${causeLabel(cause)} ${number(count)}</a>`
  })
  const { buckets, interval } = timeline
  return html`<div class="legend">
      <span class="total">${number(total)}</span>${legend}
      <span class="note">per ${length(interval)} of event time</span>
    </div>
    ${buckets.length > 0 && bars(timeline, form)} ${uncharted(timeline, form)}`
}

function uncharted({ buckets, interval, earlier, later, untimed }: LetterTimeline, form: Form) {
  const strays = (count: number, where: string, times: () => Form) =>
    count > 0 &&
    html`<a href="${link('letters', { ...form, ...times() })}" data-key="${where}">${number(count)} far ${where}</a>`
  const parts = [
    strays(earlier, 'earlier', () => ({ until: printed(buckets[0].start) })),
    strays(later, 'later', () => ({ since: printed(buckets[buckets.length - 1].start + interval) })),
    untimed > 0 && `${number(untimed)} without a time`,
  ].filter(Boolean)
  return parts.length > 0 && note(['Not in the chart: ', parts.map((part, index) => [index > 0 && ', ', part])])
}

function bars({ buckets, interval }: LetterTimeline, form: Form) {
  const last = buckets[buckets.length - 1].start
  const slots = Math.max((last - buckets[0].start) / interval + 1, LEAST_SLOTS)
  const first = last - (slots - 1) * interval
  const top = roundUp(Math.max(...buckets.map(({ counts }) => sumOf(Object.values(counts), Number))))
  const across = (count: number) => `${((100 * count) / slots).toFixed(3)}%`
  const y = (count: number) => BOTTOM - (count / top) * (BOTTOM - TOP)
  const label = (start: number) => printed(start)?.slice(0, interval >= DAY ? -' 00:00'.length : undefined)

  const grid = [0, top / 2, top].map(
    (count) => html`<line x1="0" x2="100%" y1="${y(count)}" y2="${y(count)}"/>
      <text x="-8" y="${y(count) + 4}" text-anchor="end">${compact(count)}</text>`,
  )
  const stride = Math.ceil(slots / MOST_LABELS)
  const labels = Array.from({ length: Math.ceil(slots / stride - 0.7) }, (_, index) => {
    const text = label(first + index * stride * interval)
    return html`<text class="${index % 3 > 0 && 'wide'}" x="${across(index * stride)}" y="${HEIGHT - 6}">${text}</text>`
  })
  const columns = buckets.map(({ start, counts }) => {
    const slot = (start - first) / interval
    const causes = CAUSE_CODES.filter((code) => counts[code])
    let below = 0
    const pieces = causes.map((code) => {
      // One letter among a million must still show.
      const height = Math.max(BOTTOM - y(counts[code] ?? 0), 1.5)
      below += height
      return html`<rect class="${code}" x="${across(slot + 0.06)}" y="${BOTTOM - below}" width="${across(0.88)}" height="${height}"/>`
    })
    const title = `${label(start)}: ${causes.map((code) => `${number(counts[code] ?? 0)} ${code}`).join(', ')}`
    const href = link('letters', { ...form, since: printed(start), until: printed(start + interval) })
    return html`<a href="${href}" data-key="${start}"><title>${title}</title>
      <rect class="slot" x="${across(slot)}" y="${TOP}" width="${across(1)}" height="${BOTTOM - TOP}"/>${pieces}</a>`
  })
  return html`<div class="plot"><svg class="chart" height="${HEIGHT}" role="group" aria-label="Dead letters over time, by cause.">
    <g aria-hidden="true">${grid}${labels}</g>${columns}
  </svg></div>`
}

/** To the minute, as the filters take it. Undefined for a time that no date can hold. */
const printed = (millis: number) =>
  (new Date(millis).toJSON() as string | null)?.replace('T', ' ').slice(0, -':00.000Z'.length)

function length(interval: number): string {
  const [size, unit] = interval >= DAY ? [DAY, 'day'] : interval >= HOUR ? [HOUR, 'hour'] : [MINUTE, 'minute']
  return interval === size ? unit : `${number(interval / size)} ${unit}s`
}

/** To a round number whose half is whole. */
function roundUp(count: number): number {
  const step = Math.max(2, 10 ** Math.floor(Math.log10(count)) / (count < 100 ? 1 : 5))
  return Math.ceil(count / step) * step
}

const compact = (count: number) => count.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: 3 })
