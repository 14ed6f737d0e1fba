import { expect, it } from 'vitest'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { change, envelopeOf } from '../../support/change-events.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { debezium, logged, PLACEHOLDER, upserts } from './helpers.ts'

describeWithPython('a merge of upserts', () => {
  it.each(['vectors', 'rewrite'])('keeps the newest row of each key, with deletes as %s', async (deletes) => {
    const { put, merged, merge } = await upserts({ deletes })
    for (const id of [1, 2, 3, 4]) put(id, 'a')
    put(1, 'b')
    put(2, null)
    expect(await merged('id', 'name')).toEqual(['1 b', '3 a', '4 a'])
    put(2, 'c')
    put(3, null)
    put(1, 'c', { partition: 1 })
    expect(await merged('id', 'name')).toEqual(['1 c', '2 c', '4 a'])
    expect(await merge()).toEqual({ commits: 0, changes: 0 })
  })

  it("does not let a lagging partition bring back a deleted key, or another partition's older row", async () => {
    const { put, merged } = await upserts()
    put(1, null, { timestamp: 2000 })
    put(2, 'new', { timestamp: 2000 })
    await merged('id')
    for (const id of [1, 2, 3]) put(id, 'old', { partition: 1, timestamp: 1000 })
    expect(await merged('id', 'name')).toEqual(['2 new', '3 old'])
    // Each partition offers its highest offset, whatever its timestamp.
    put(2, 'earlier', { timestamp: 500 })
    expect(await merged('id', 'name')).toEqual(['2 old', '3 old'])
  })

  it('goes by orderBy, and begins anew after a tombstone', async () => {
    const { put, merged } = await upserts({ keyFields: ['id'], orderBy: ['v'] })
    for (const id of [1, 2]) put(id, 'five', { v: 5 })
    await merged('id')
    put(2, null)
    for (const id of [1, 2]) put(id, 'three', { v: 3 })
    expect(await merged('id', 'name')).toEqual(['1 five', '2 three'])
  })

  it('copies a large row group whole, with the rows that lost already deleted', async () => {
    const { lake, put, merged } = await upserts()
    const model = new Map()
    for (let at = 0; at < 5000; at++) {
      const [id, name] = [(at * 7) % 4500, at % 100 === 0 ? null : `n${at}`]
      put(id, name)
      model.set(id, name)
    }
    const expected = [...model].flatMap(([id, name]) => (name ? `${id} ${name}` : []))
    expect(await merged('id', 'name')).toEqual(expected.sort())
    expect([...(await lake.table('now')).files.values()]).toMatchObject([
      { rows: 5000, deletedRows: 5000 - expected.length },
    ])
  })

  it('gives the same rows in steps of one row group', async () => {
    const { put, merge, rows } = await upserts({}, { dataset: { batch: { maxEvents: 3 } } })
    for (let at = 0; at < 30; at++) put(at % 7, at % 5 === 0 ? null : `n${at}`, { partition: at % 2 })
    expect((await merge({ memory: 1 })).commits).toBeGreaterThan(9)
    expect(await rows('id', 'name')).toEqual(['0 n28', '1 n29', '2 n23', '3 n24', '5 n26', '6 n27'])
  })

  it('brings no deleted key back, even for a moment, while it rescans', async () => {
    const { lake, put, merge } = await upserts({}, { dataset: { batch: { maxEvents: 1 } } })
    for (const name of ['a', 'b', null]) put(1, name)
    await merge()
    const { version } = await lake.table('now')
    await merge({ rescan: true, memory: 1 })
    const added = []
    for await (const commit of (await lake.table('now')).history({ since: version + 1 }))
      added.push(commit.added.length)
    expect(added).toEqual([0, 0, 0])
  })

  it('takes up the events that waited while the log was rewritten', async () => {
    const { lake, send, convert, merge, rows } = await upserts()
    const row = (n) => convert('events-value', { name: 'Row', fields: { n } })
    for (const id of [1, 2, 3]) send(id, row('int32')({ n: id }))
    await merge()
    send(1, null)
    send(2, row('int32')({ n: 20 }))
    await lake.catchUp()
    send(4, row('int64')({ n: 2 ** 40 }))
    expect(await merge()).toMatchObject({ changes: 3 })
    expect(await rows('n')).toEqual([`${2 ** 40}`, '20', '3'])
  })

  it('refuses a row without a key in the history, unless told to leave it out', async () => {
    const { put, send, convert, merge, merged, config } = await upserts()
    put(1, 'a')
    send(null, convert('events-value', { name: 'Row', fields: { id: 'int32', name: 'string' } })({ id: 2, name: 'b' }))
    await expect(merge()).rejects.toThrow(/the event at events\/0, offset 1, in .* has no key: .*current.keyless/)
    config.keyless = 'skip'
    expect(await merged('id')).toEqual(['1'])
  })

  it('follows new and wider columns', async () => {
    const { send, convert, merged } = await upserts()
    const row = (fields) => convert('events-value', { name: 'Row', fields })
    for (const id of [1, 2]) send(id, row({ n: 'int32' })({ n: id }))
    await merged('n')
    send(2, row({ n: 'int32', more: 'string?' })({ n: 3, more: 'x' }))
    await merged('n')
    send(3, row({ n: 'int64', more: 'string?' })({ n: 2 ** 40 }))
    expect(await merged('n', 'more')).toEqual(['1 null', `${2 ** 40} null`, '3 x'])
  })

  it('finds the rows again that a compaction moves meanwhile', async () => {
    const { lake, put, merge, rows } = await upserts()
    for (const id of [1, 2, 3]) {
      put(id, 'a')
      await merge()
    }
    put(2, 'b')
    const current = await lake.table('now')
    const commit = current.commit.bind(current)
    const outcomes = []
    current.commit = async (change) => {
      await compactTable(await lake.table('now'), { compression: 'snappy' })
      outcomes.push(await commit(change))
      return outcomes.at(-1)
    }
    await merge({ current })
    expect([outcomes, await rows('id', 'name')]).toEqual([
      ['fenced', 'landed'],
      ['1 a', '2 b', '3 a'],
    ])
  })

  it("recomputes the keys whose rows another engine deletes from the log, and undoes that engine's changes", async () => {
    const { lake, put, merged } = await upserts({ deletes: 'rewrite' })
    for (const id of [1, 2, 3]) put(id, 'a')
    put(1, 'b')
    await merged('id')
    const change = (table, call) =>
      runPython(`from deltalake import DeltaTable\nDeltaTable(input).${call}`, lake.path(table))
    await change('events', `delete("name = 'b' or id = 2")`)
    expect(await merged('id', 'name')).toEqual(['1 a', '3 a'])
    await change('now', `update({'name': "'forged'"}, predicate='id = 3')`)
    expect(await merged('id', 'name')).toEqual(['1 a', '3 a'])
  })

  it('takes each event in hand once, however often its file has been rewritten', async () => {
    const { lake, put, merge, rows } = await upserts()
    for (let id = 0; id < 20; id++) put(id, 'a')
    put(19, 'b')
    await merge()
    const deletes = 'for id in range(8): DeltaTable(input).delete(f"id = {id} or name = \'b\'")'
    await runPython(`from deltalake import DeltaTable\n${deletes}`, lake.path('events'))
    expect(await merge()).toMatchObject({ changes: 12 })
    expect(await rows('id', 'name')).toEqual(Array.from({ length: 12 }, (_, at) => `${at + 8} a`).sort())
  })
})

describeWithPython("a merge of Debezium's changes", () => {
  it('goes by the position, so that a repeat changes nothing', async () => {
    const { emit, merged } = await debezium()
    const all = () => {
      emit('c', 1, 1, 'a')
      emit('c', 2, 2, 'a')
      emit('u', 3, 1, 'b')
      emit('d', 4, 2)
    }
    all()
    expect(await merged('id', 'name')).toEqual(['1 b'])
    emit('c', 1, 1, 'a')
    emit('c', 2, 2, 'a')
    expect(await merged('id', 'name')).toEqual(['1 b'])
  })

  it.each([
    ['outgrows its digits', 'bin.999999', 'bin.1000000'],
    ['gets another name', 'mysql-bin.000007', 'binlog.000008'],
  ])('lets no repeat undo a change where the binary log %s', async (_, before, file) => {
    const { convert, send, merged } = await logged({ changes: 'debezium' }, { partitions: 1 })
    const write = convert('events-value', envelopeOf({ id: 'int64', name: 'string' }, 'mysql'))
    const emit = (op, id, name, file, pos) => send(id, write(change(op, name && { id, name }, { file, pos, row: 0 })))
    const creates = () => {
      for (const id of [2, 3]) emit('c', id, 'a', file, id)
    }
    emit('c', 1, 'a', before, 9)
    creates()
    emit('u', 2, 'b', file, 4)
    emit('d', 3, null, file, 5)
    expect(await merged('id', 'name')).toEqual(['1 a', '2 b'])
    creates()
    expect(await merged('id', 'name')).toEqual(['1 a', '2 b'])
  })

  it('lets a change that was open during the snapshot follow it', async () => {
    const { emit, merged } = await debezium()
    emit('r', 10, 1, 'snapshot')
    await merged('id')
    emit('u', 7, 1, 'streamed')
    expect(await merged('id', 'name')).toEqual(['1 streamed'])
  })

  it('keeps the values that an update leaves out, also across changes of key that land in any order', async () => {
    const { emit, merged } = await debezium()
    emit('c', 1, 1, 'a', 'long')
    emit('c', 2, 5, 'x', 'other')
    await merged('id')
    emit('u', 3, 1, 'b', PLACEHOLDER)
    emit('u', 4, 5, 'y', 'changed')
    emit('u', 5, 5, 'z', PLACEHOLDER)
    expect(await merged('id', 'name', 'text')).toEqual(['1 b long', '5 z changed'])
    // From 1 to 2 and on to 4, while the partition of 1 lags.
    emit('c', 6, 2, 'b', PLACEHOLDER)
    emit('d', 7, 2)
    emit('c', 7, 4, 'b', PLACEHOLDER)
    await merged('id')
    emit('d', 6, 1)
    expect(await merged('id', 'name', 'text')).toEqual(['4 b long', '5 z changed'])
  })

  it('truncates what came before, whenever that lands', async () => {
    const { emit, merged } = await debezium()
    emit('c', 1, 1, 'before')
    emit('c', 5, 3, 'after')
    await merged('id')
    emit('t', 4)
    expect(await merged('id')).toEqual(['3'])
    emit('c', 2, 5, 'late')
    emit('c', 6, 2, 'after')
    expect(await merged('id')).toEqual(['2', '3'])
  })
})
