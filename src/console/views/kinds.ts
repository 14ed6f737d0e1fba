import { commandLine } from '../../core/command-line.ts'
import { filterOfGroup } from '../../letters/cause-groups.ts'
import type { SummaryGroup } from '../../operations/letters/summary.ts'
import { html, link } from '../html.ts'
import { causeLabel, command, note, number, remedyView, time } from './parts.ts'

const MOST_KINDS = 12

/** The largest groups of a summary, each with its remedy. */
export function kindsView(groups: SummaryGroup[]) {
  const unshown = groups.length - MOST_KINDS
  return html`${groups.slice(0, MOST_KINDS).map(kindView)}
    ${unshown > 0 && [note(`Smaller kinds that are not shown: ${number(unshown)}.`), command(commandLine`dlq summary --json`)]}`
}

function kindView({
  dataset,
  topic,
  code,
  schemaId,
  path,
  wording,
  count,
  messages,
  first,
  last,
  example,
  remedy,
}: SummaryGroup) {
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
