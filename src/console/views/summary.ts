import { commandLine } from '../../core/command-line.ts'
import { CAUSE_CODES } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { filterOfGroup } from '../../letters/cause-groups.ts'
import type { LetterTimeline } from '../../letters/timeline.ts'
import type { LetterSummary, SummaryGroup } from '../../operations/letters/summary.ts'
import type { Form } from '../form.ts'
import { html, link } from '../html.ts'
import { barChart, lengthOf, toTheMinute } from './chart.ts'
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
      <span class="note">per ${lengthOf(interval)} of event time</span>
    </div>
    ${buckets.length > 0 && bars(timeline, form)} ${uncharted(timeline, form)}`
}

function uncharted({ buckets, interval, earlier, later, untimed }: LetterTimeline, form: Form) {
  const strays = (count: number, where: string, times: () => Form) =>
    count > 0 &&
    html`<a href="${link('letters', { ...form, ...times() })}" data-key="${where}">${number(count)} far ${where}</a>`
  const parts = [
    strays(earlier, 'earlier', () => ({ until: toTheMinute(buckets[0].start) })),
    strays(later, 'later', () => ({ since: toTheMinute(buckets[buckets.length - 1].start + interval) })),
    untimed > 0 && `${number(untimed)} without a time`,
  ].filter(Boolean)
  return parts.length > 0 && note(['Not in the chart: ', parts.map((part, index) => [index > 0 && ', ', part])])
}

function bars({ buckets, interval }: LetterTimeline, form: Form) {
  const all = buckets.map(({ start, counts }) => {
    const pieces = CAUSE_CODES.map((kind) => ({ kind, value: counts[kind] ?? 0 })).filter(({ value }) => value > 0)
    const text = pieces.map(({ kind, value }) => `${number(value)} ${kind}`).join(', ')
    const href = link('letters', { ...form, since: toTheMinute(start), until: toTheMinute(start + interval) })
    return { start, pieces, text, href }
  })
  return barChart(all, interval, 'Dead letters over time, by cause.')
}
