import { cpSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, vi } from 'vitest'
import { StoreError } from '../../../src/core/errors.ts'
import { audit, erase } from '../../../src/index.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { TaskBoard } from '../../../src/tasks/board.ts'
import { record } from '../../formats/avro/helpers.ts'
import { runPython } from '../../support/python.ts'

/** It sorts last, so that statistics quote it. They may shorten it, so its start is what is searched for. */
export const ANN = 'zz-ann@example.com'
export const TRACE = 'zz-ann'

export const PERSON = record('Person', { id: 'long', email: 'string' })

export const people = (count, from = 0) =>
  Array.from({ length: count }, (_, at) => ({
    id: from + at,
    email: (from + at) % 4 === 1 ? ANN : `p${from + at}@x.org`,
  }))

export const othersOf = (events) => events.filter(({ email }) => email !== ANN).map(({ id }) => id)

export const whereOf = (fields) =>
  Object.entries(fields).flatMap(([field, values]) => [values].flat().map((value) => ({ field, value })))

export const preview = (lake, fields = { email: ANN }, options = {}) =>
  erase(lake.config(), { where: whereOf(fields), broker: lake.source, log: lake.log, ...options })

export const eraseNow = (lake, fields?, options = {}) => preview(lake, fields, { apply: true, ...options })

/** Resolves once an erase can tell that the daemon runs. */
export async function startDaemon(lake) {
  const daemon = lake.start()
  await expect.poll(() => new TaskBoard(lake.at().lake.store).hasServer(), { timeout: 30_000 }).toBe(true)
  return daemon
}

export const tracesIn = (folders: string[], texts = [TRACE]): Promise<string[]> =>
  runPython('from traces import *\nprint(json.dumps(sorted(traces(*input))))', [folders, texts])

/** In all that the lake stores. */
export const tracesOf = (lake, texts?) => tracesIn([lake.folder, ...(lake.location ? [lake.location('')] : [])], texts)

export async function expectAudited(lake) {
  const report = await audit(lake.config(), { broker: lake.source, kafka: true })
  expect(report, JSON.stringify(report)).toMatchObject({ ok: true })
  return report
}

export const idsIn = async (lake, options = {}) =>
  (await lake.rows(options)).map(({ id }) => Number(id)).sort((a, b) => a - b)

/** Each kill takes two erases, so the suite tries only some. KILL_STEP=1 tries all. */
const KILL_STEP = Number(process.env.KILL_STEP ?? 13)

/** Lets an erase make only so many writes, from the same start each time, and then runs it again. */
export async function expectKillsSurvived(lake, check: () => Promise<void>, texts?) {
  const [store, start, ends] = [lake.path(''), join(lake.folder, 'start'), join(lake.folder, 'ends')]
  const copy = (from, to) =>
    cpSync(from, to, { recursive: true, preserveTimestamps: true, filter: (path) => !path.includes('.sluice-reserve') })
  copy(store, start)
  let writesLeft = Infinity
  for (const name of ['put', 'putIfAbsent', 'upload', 'delete']) {
    const write = LocalStore.prototype[name]
    vi.spyOn(LocalStore.prototype, name).mockImplementation(function (...words) {
      return --writesLeft < 0 ? Promise.reject(new StoreError('killed')) : write.apply(this, words)
    })
  }
  onTestFinished(() => void vi.restoreAllMocks())
  let kills = 0
  for (let writes = 1; ; writes += KILL_STEP, kills++) {
    writesLeft = writes
    await eraseNow(lake).catch((error) => expect(writesLeft, error.stack).toBeLessThan(0))
    if (writesLeft >= 0) break
    writesLeft = Infinity
    expect((await eraseNow(lake)).remaining).toEqual([])
    await check()
    copy(store, join(ends, `after-${writes}`))
    rmSync(store, { recursive: true })
    copy(start, store)
  }
  expect(kills).toBeGreaterThan(2)
  expect(await tracesIn([ends], texts)).toEqual([])
}
