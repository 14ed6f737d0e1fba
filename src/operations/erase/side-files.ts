import { isDeepStrictEqual } from 'node:util'
import { jsonOf } from '../../core/json.ts'
import type { Dataset } from '../../lake/lake.ts'
import { wordingOf } from '../../letters/filter.ts'
import { fencedIfMoved, LetterIndex } from '../../letters/letter-index.ts'
import { Rewrite } from '../../letters/rewrite.ts'
import { Outboxes, spentOutboxTest } from '../../sink/rows/outbox.ts'
import { jsonBytes } from '../../store/json.ts'
import { escapeSegment } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import { ERASE } from '../../table/adjustments.ts'
import { commitAll, retryFenced } from '../../table/commit.ts'
import { ATTEMPTS_FOLDER, OUTBOX_FOLDER, TASKS_FOLDER } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'
import { TaskQueue } from '../../tasks/queue.ts'
import { parseTaskPath, taskId } from '../../tasks/task.ts'
import type { Condition } from './conditions.ts'

export const outboxesOf = (dataset: Dataset, home: Table) =>
  new Outboxes(home, (record) => dataset.recordTable(record).open())

/** An outbox has its files' statistics, and a slot must keep its newest. So each slot gets an empty one. */
export async function emptyOutboxes(dataset: Dataset, home: Table): Promise<void> {
  const outboxes = outboxesOf(dataset, home)
  for (const { path } of await home.state.list(OUTBOX_FOLDER)) {
    const slot = decodeURIComponent(path.split('/')[1])
    // A killed writer's may be some numbers ahead.
    while (!spentOutboxTest(home)(path)) {
      const marks = await outboxes.post(slot, [])
      if ((await home.commit({ operation: ERASE, marks })) === 'landed') await outboxes.complete(marks[0])
    }
    await home.state.delete(path)
  }
}

/** The keys under which side files hold a plugin's words, a cause, or a filter that a person typed. */
const FREE_TEXT = new Set(['error', 'message', 'messagePart', 'wording', 'reason', 'path', 'field', 'key', 'contains'])

/** Gives a copy of some JSON in which no free text has one of the values as a word. */
export type Redact = <Json>(json: Json) => Json

export function redactor(conditions: Condition[]): Redact {
  // A message may quote it as JSON, or name a file in its partition's folder.
  const spellings = conditions.flatMap(({ value }) => [value, JSON.stringify(value).slice(1, -1), escapeSegment(value)])
  // Groups of letters, and their filters, have a message without its numbers. Of a number alone, that leaves nothing.
  const worded = spellings.filter((each) => /\p{L}/u.test(each)).map(wordingOf)
  const escaped = [...new Set([...spellings, ...worded])].map((each) => each.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'))
  const pattern = new RegExp(
    `(?<![a-z\\d])(?:${escaped.sort((a, b) => b.length - a.length).join('|')})(?![a-z\\d])`,
    'gi',
  )
  return (json) =>
    json &&
    JSON.parse(JSON.stringify(json), (key, value) =>
      typeof value === 'string' && FREE_TEXT.has(key) ? value.replace(pattern, '(erased)') : value,
    )
}

/** Takes the values out of a table's attempts and tasks. Returns why one stays. */
export async function redactNotes(table: Table, name: string, redact: Redact): Promise<string[]> {
  const { state } = table
  const remaining: string[] = []
  for (const { path } of [...(await state.list(ATTEMPTS_FOLDER)), ...(await state.list(TASKS_FOLDER))]) {
    const stored = jsonOf(await state.get(path))
    const redacted = redact(stored)
    if (isDeepStrictEqual(redacted, stored)) continue
    const task = parseTaskPath(path)
    // With another filter it would be another task.
    if (task && !task.part && typeof task.key === 'number' && !new TaskQueue(table, task.kind).hasEnded(task.key))
      remaining.push(
        `the task ${taskId(name, task)} has a value in its filter: let it end or cancel it, and erase again`,
      )
    else await state.put(path, [jsonBytes(redacted)])
  }
  return remaining
}

/** The letter list keeps the report of the latest replay, with the causes of its failures. */
export async function redactLetterList(home: Table, letters: Store, redact: Redact): Promise<void> {
  async function attempt() {
    const index = await LetterIndex.open(home, letters)
    const rewrite = new Rewrite(index)
    rewrite.progress = redact(index.progress)
    if (isDeepStrictEqual(rewrite.progress, index.progress)) return 'done'
    for (const ledger of index.ledgers) {
      const { files, gap } = await index.survey(ledger)
      if (!gap) rewrite.keepOnly(ledger, files)
    }
    return commitAll(home, [rewrite, { prepare: () => ({ operation: ERASE, marks: [] }) }])
  }
  await retryFenced(home, () => attempt().catch(fencedIfMoved))
}
