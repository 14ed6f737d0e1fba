import { expect, it } from 'vitest'
import { audit } from '../../../src/operations/audit/audit.ts'
import { status } from '../../../src/operations/status/status.ts'
import { MERGE_CHECKED_MARK } from '../../../src/table/marks.ts'
import { proveCurrent } from '../../../src/tasks/current/proof.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { debezium, PLACEHOLDER, upserts } from './helpers.ts'

const NOTHING = { count: 0, events: [] }
const SOUND = {
  ...{ pending: 0, expired: 0 },
  ...{ missing: NOTHING, outdated: NOTHING, altered: NOTHING, surplus: NOTHING, incomplete: NOTHING },
}

async function audited({ lake, config: { compression: _, ...current } }) {
  lake.json.datasets[0].current = current
  const { ok, datasets } = await audit(lake.config())
  delete lake.json.datasets[0].current
  return { ok, proof: datasets[0].current.proof }
}

describeWithPython('the audit of a current table', () => {
  it('proves each key, a share at a time, and leaves out those that wait for a merge', async () => {
    const log = await upserts()
    const { lake, put, merge, config } = log
    for (let at = 0; at < 300; at++) put(at % 100, at >= 260 ? null : `n${at}`, { partition: at % 2 })
    await merge()
    expect(await audited(log)).toEqual({ ok: true, proof: { ...SOUND, proven: 60 } })
    put(1, 'later')
    put(2, null)
    await lake.catchUp()
    const tables = [await lake.table('now'), await lake.table()]
    const proof = await proveCurrent(config, ...tables, { pace: async () => {}, memory: 4000 })
    expect(proof).toEqual({ ...SOUND, proven: 58, pending: 2 })
  })

  it('names each kind of wrong row, which a rescan mends', async () => {
    const log = await upserts({ deletes: 'rewrite' })
    const { lake, put, merge } = log
    for (const id of [1, 2, 3, 4, 5]) put(id, 'a')
    await merge()
    put(2, 'b')
    put(5, null)
    await merge()
    await runPython(
      `from deltalake import DeltaTable, write_deltalake
table = DeltaTable(input)
earlier = DeltaTable(input, version=table.version() - 1).to_pyarrow_table(filters=[('id', 'in', [2, 4, 5])])
table.delete('id <= 2')
table.update({'name': "'forged'"}, predicate='id = 3')
write_deltalake(input, earlier, mode='append')`,
      lake.path('now'),
    )
    // As if the history no longer showed who did it.
    const current = await lake.table('now')
    const checked = current.mark(MERGE_CHECKED_MARK)
    await current.commit({ marks: [{ key: MERGE_CHECKED_MARK, expect: checked, next: current.version }] })
    const { ok, proof } = await audited(log)
    expect([ok, proof.surplus.events.sort()]).toEqual([false, ['events/0/3', 'events/0/4']])
    expect(proof).toMatchObject({
      proven: 1,
      missing: { count: 1, events: ['events/0/0'] },
      outdated: { count: 1, events: ['events/0/5'] },
      altered: { count: 1, events: ['events/0/2'] },
    })
    await merge({ rescan: true })
    expect(await audited(log)).toEqual({ ok: true, proof: { ...SOUND, proven: 4 } })
  })

  it("names the rows that keep Debezium's placeholder, until a snapshot brings their values", async () => {
    const log = await debezium()
    const { emit, merge } = log
    emit('c', 1, 2, 'a', 'long')
    emit('u', 2, 1, 'a', PLACEHOLDER)
    await merge()
    emit('u', 3, 1, 'b', PLACEHOLDER)
    emit('u', 4, 2, 'b', PLACEHOLDER)
    await merge()
    expect(await audited(log)).toMatchObject({ ok: false, proof: { incomplete: { count: 1, events: ['events/1/1'] } } })
    emit('r', 5, 1, 'b', 'whole')
    await merge()
    expect(await audited(log)).toEqual({ ok: true, proof: { ...SOUND, proven: 2 } })
  })

  it('has status call the table stale for exactly as long as a row has a placeholder', async () => {
    const log = await debezium()
    const { lake, emit, merge } = log
    const { compression: _, ...current } = log.config
    async function isStaleAfter(...events) {
      for (const event of events) emit(...event)
      await merge()
      lake.json.datasets[0].current = current
      const { datasets } = await status(lake.config(), { broker: lake.source })
      delete lake.json.datasets[0].current
      return datasets[0].state === 'stale' && datasets[0].current.problem.reason.includes('placeholder')
    }
    expect(await isStaleAfter(['c', 1, 2, 'a', 'long'], ['u', 2, 2, 'b', PLACEHOLDER])).toBe(false)
    expect(await isStaleAfter(['u', 3, 1, 'a', PLACEHOLDER], ['u', 4, 3, 'a', PLACEHOLDER])).toBe(true)
    expect(await isStaleAfter(['d', 5, 3])).toBe(true)
    expect(await isStaleAfter(['u', 6, 1, 'b', PLACEHOLDER])).toBe(true)
    expect(await isStaleAfter(['r', 7, 1, 'b', 'whole'], ['u', 8, 2, 'c', PLACEHOLDER])).toBe(false)
  })

  it('follows borrowed values and truncates', async () => {
    const log = await debezium()
    const { emit, merge } = log
    emit('c', 1, 7, 'gone')
    emit('t', 2)
    emit('c', 3, 1, 'a', 'long')
    emit('c', 4, 3, 'a', 'other')
    await merge()
    emit('u', 5, 1, 'b', PLACEHOLDER)
    emit('d', 6, 3)
    emit('c', 6, 2, 'a', PLACEHOLDER)
    await merge()
    expect(await audited(log)).toEqual({ ok: true, proof: { ...SOUND, proven: 2 } })
  })
})
