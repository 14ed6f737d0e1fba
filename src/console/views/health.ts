import { roughly } from '../../core/clock.ts'
import { commandLine } from '../../core/command-line.ts'
import type { Health } from '../../operations/health.ts'
import type { CurrentStatus } from '../../operations/status/current-status.ts'
import type { HoldStatus } from '../../operations/status/standing.ts'
import type { DatasetStatus } from '../../operations/status/status.ts'
import { KINDS } from '../../tasks/kinds.ts'
import type { TaskStatus } from '../../tasks/list.ts'
import { type Content, html, link } from '../html.ts'
import type { Reading } from '../readings.ts'
import { ageOf, badge, command, note, number, problem, table, tableLink, time, whileFresh } from './parts.ts'

const MOST_TROUBLES = 20
const HEADINGS = ['Dataset', 'State', 'Partitions#', 'Events/s#', 'Lag#', 'Last commit', 'Complete through', 'Letters#']

export function healthView(reading: Reading<Health>, heading = 'Datasets') {
  const { datasets, rates, tasks, taskErrors, kafkaError, asksKafka } = reading.value
  const rows = datasets.map((status, index) => {
    const { dataset, state, partitions, lastCommitAt, completeThrough, isEstimate, letters } = status
    // Of a table that cannot be opened, nothing has been counted.
    const isUncounted = state !== 'ok' && status.version < 0 && partitions.length === 0
    const noLetters = isUncounted || status.isUncounted ? '–' : '0'
    return [
      html`<strong>${status.version < 0 ? dataset : tableLink(dataset)}</strong>`,
      state === 'ok' ? whileFresh(badge(state, asksKafka ? state : 'unsure'), 'unknown') : badge(state),
      isUncounted ? '–' : number(partitions.length),
      whileFresh(rate(rates[index]), '–'),
      lagOf(status),
      time(lastCommitAt),
      [isEstimate && 'about ', time(completeThrough)],
      letters > 0 ? html`<a href="${link('letters', { dataset })}">${number(letters)}</a>` : noLetters,
    ]
  })
  const troubles = [...datasets.flatMap((each) => troublesOf(each, !!kafkaError)), ...tasks.flatMap(taskTrouble)]
  const unshown = troubles.length - MOST_TROUBLES
  return html`<section>
      <div class="heading"><h2>${heading}</h2>${ageOf(reading)}</div>
      ${kafkaError && problem(`Kafka does not answer, so nothing is known to land: ${kafkaError}`)}
      ${table(HEADINGS, rows, { kind: 'cards datasets', keys: datasets.map(({ dataset }) => dataset) })}
      ${currentTables(datasets.flatMap(({ current }) => current ?? []))}
      ${!asksKafka && note('The config has no kafka section, so a dataset that falls behind goes unnoticed here.')}
      ${tasks.length + taskErrors.length > 0 && tasksView(tasks, taskErrors)}
    </section>
    ${
      troubles.length > 0 &&
      html`<section class="attention">
        <h2>Needs attention</h2>
        ${troubles.slice(0, MOST_TROUBLES)}
        ${unshown > 0 && html`<article>${note(`And ${number(unshown)} more. To see them all:`)}${command(commandLine`status`)}</article>`}
      </section>`
    }`
}

function currentTables(all: CurrentStatus[]) {
  const rows = all.map(({ table, state, lagSeconds, lastCommitAt, staleLetters }) => [
    html`<strong>${tableLink(table)}</strong>`,
    state === 'ok' ? whileFresh(badge(state), 'unknown') : badge(state),
    whileFresh(lagSeconds === null ? '–' : roughly(1000 * lagSeconds), '–'),
    time(lastCommitAt),
    number(staleLetters),
  ])
  const headings = ['Current table', 'State', 'Behind its log#', 'Last merge', 'Changes in letters#']
  return all.length > 0 && table(headings, rows, { kind: 'cards datasets', keys: all.map(({ table }) => table) })
}

const rate = (perSecond: number | null) =>
  perSecond === null ? '–' : perSecond.toLocaleString('en-US', { maximumFractionDigits: perSecond < 10 ? 1 : 0 })

function lagOf({ lag, lagSeconds }: DatasetStatus): Content {
  if (lag === null) return '–'
  if (lag === 0 || lagSeconds === null) return number(lag)
  return html`${number(lag)} <span class="note" title="The age of the oldest event yet to land">· ${roughly(1000 * lagSeconds)}</span>`
}

interface Trouble {
  state: string
  /** Stays the same from one refresh to the next. */
  name: string
  detail?: Content
  why: Content
  remedy?: string | null
}

function trouble({ state, name, detail, why, remedy }: Trouble) {
  const first =
    state === 'parked' &&
    html`<p>It stays parked until someone acts. Mend the cause first, or decide to accept it${remedy ? ', and then run:' : '.'}</p>`
  return html`<article data-key="${name}">
    <h3>${badge(state)} ${name}</h3><p>${why}</p>${detail && note(detail)}${first}${remedy && command(remedy)}
  </article>`
}

/** @param isKafkaDown which is told once, above all datasets */
function troublesOf(status: DatasetStatus, isKafkaDown: boolean): Content[] {
  const { dataset, hold, problem, partitions, lastCommitAt, current } = status
  // The dataset's state may be that of a hold, which has its own card.
  const isHeld = [status, ...partitions].some((each) => each.hold?.retryAt === null) || current?.state === 'parked'
  const state = problem?.code === 'STALLED' ? 'stalled' : status.state === 'parked' && !isHeld ? 'parked' : 'waiting'
  const since = lastCommitAt ? ['Last commit at ', time(lastCommitAt), '.'] : 'Nothing has been committed.'
  return [
    ...(hold ? [held(dataset, hold)] : []),
    ...partitions.flatMap(({ topic, partition, offset, hold }) =>
      hold ? [held(`${dataset}: ${topic}/${partition}`, hold, offset)] : [],
    ),
    ...(problem && !(isKafkaDown && problem.code === 'SOURCE_FAILED')
      ? [
          trouble({
            state,
            name: dataset,
            why: problem.reason,
            detail: [`${problem.code}. `, since],
            remedy: problem.remedy,
          }),
        ]
      : []),
    ...(current ? currentTroubles(current) : []),
  ]
}

function currentTroubles({ table: name, state, hold, problem }: CurrentStatus): Content[] {
  const cards = hold ? [held(name, hold)] : []
  if (!problem) return cards
  const { code, reason: why, remedy } = problem
  return [...cards, trouble({ state: code === 'STALE_KEYS' ? 'stale' : state, name, why, detail: `${code}.`, remedy })]
}

function held(name: string, { code, reason, retryAt, attempts, remedy }: HoldStatus, offset: string | null = null) {
  const failures = attempts.at(-1)?.number
  const detail = [
    `${code}${offset === null ? '' : ` at offset ${offset}`}. `,
    failures !== undefined && `Failed attempts: ${number(failures)}. `,
    retryAt && ['Next try at ', time(retryAt), '.'],
  ]
  return trouble({ state: retryAt ? 'waiting' : 'parked', name, why: reason, detail, remedy })
}

function taskTrouble({ id: name, state, error: why, kind, table, retryAt }: TaskStatus): Content[] {
  if (state === 'retrying') {
    const detail = ['Next try at ', time(retryAt), '. To give it up:']
    return [trouble({ state, name, why, detail, remedy: commandLine`tasks cancel ${name}` })]
  }
  if (state !== 'failed') return []
  const remedy = commandLine`${KINDS[kind].command} --dataset ${table}`
  return [trouble({ state, name, why, detail: 'Once the cause is mended:', remedy })]
}

function tasksView(tasks: TaskStatus[], errors: string[]) {
  const rows = tasks.map(({ id, state, node, attempts, progress, endedAt, startedAt, dueAt, submittedAt }) => [
    html`<code>${id}</code>`,
    badge(state),
    node ?? '–',
    time(endedAt ?? startedAt ?? dueAt ?? submittedAt),
    progress === undefined ? '–' : number(progress),
    number(attempts.length),
  ])
  const states = tasks.map(({ state }) => state)
  const counts = [...new Set(states)].map((state) => `${states.filter((each) => each === state).length} ${state}`)
  if (errors.length > 0) counts.push('some not known')
  return html`<details id="tasks">
    <summary>Tasks: ${counts.join(', ')}</summary>
    ${table(['Task', 'State', 'Node', 'Time', 'Progress#', 'Failed attempts#'], rows, { keys: tasks.map(({ id }) => id) })}
    ${errors.map((error) => note(`Not listed are those of ${error}`))}
  </details>`
}
