import { foldLetters } from '../../src/letters/fold.ts'
import { letterStore } from '../../src/letters/location.ts'
import { LocalStore } from '../../src/store/local.ts'
import { TaskBoard } from '../../src/tasks/board.ts'
import { compactTable } from '../../src/tasks/compact/compact.ts'
import { TaskQueue } from '../../src/tasks/queue.ts'
import { dlqLake, lost, start } from '../operations/letters/helpers.ts'
import { BAD } from '../sink/helpers.ts'

export { filesUnder } from '../operations/letters/helpers.ts'

export const IDS = ['good0', 'good1', 'good2', 'lost0', 'lost1', 'lost2']

/** Three commits, each of a row, a letter that stays one, and a letter that the config has since cured. */
export async function smallLake(dataset = {}) {
  const lake = await dlqLake({ dataset })
  for (const index of [0, 1, 2]) {
    lake.send([...lake.good(`good${index}`), BAD, lost(`lost${index}`)])
    await lake.catchUp()
  }
  lake.restoreSchema()
  return lake
}

/** With no task. */
export async function compactNow(lake, name?) {
  const table = await lake.table(name)
  await foldLetters(table, letterStore(table).store)
  await compactTable(table, { compression: 'snappy' })
}

/** Runs the real command in the lake's folder. With `--json`, `json` holds each line that it printed. */
export async function sluice(lake, words, config = lake.json) {
  if (config) lake.file('sluice.json', config)
  const result = await start(lake, words).done
  const lines = words.includes('--json') ? result.out.split('\n').filter(Boolean) : []
  return { ...result, json: lines.map((line) => JSON.parse(line)) }
}

/** Leaves a task as a command would that was killed right after it submitted it. */
export async function leaveTask(lake, kind, parameters, submittedBy = 'elsewhere:1', settings = undefined) {
  const board = new TaskBoard(new LocalStore(lake.path('')))
  const submittedAt = new Date(0).toISOString()
  const names = { dataset: 'events', table: 'events', home: 'events', kind, postedAt: submittedAt }
  const queue = new TaskQueue(await lake.table(), kind)
  return queue.submit({ submittedBy, submittedAt, parameters, settings }, (number) => board.post({ ...names, number }))
}
