import { expect, it } from 'vitest'
import { audit } from '../../../src/operations/audit/audit.ts'
import { status } from '../../../src/operations/status/status.ts'
import { deltaRs } from '../../operations/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, columnTypes, land, record } from '../avro/helpers.ts'
import { hashOf, ruledLake } from './helpers.ts'

const FIELDS = { n: 'long', bot: 'boolean', agent: ['null', 'string'], tags: array('string') }
const VISIT = record('Visit', FIELDS)
const visit = (n, more = {}) => ({ n, bot: false, agent: 'a', tags: [`t${n}`], ...more })

describeWithPython('skip', () => {
  it('skips by any condition, among two writers and bad events, and counts each', async () => {
    const skip = [
      { field: 'bot', equals: true },
      { field: 'agent', equals: 'crawler' },
      { field: 'agent', equals: null },
      { field: 'n', equals: 7 },
      { field: '_key', equals: 'test' },
    ]
    const lake = await ruledLake({ skip, fields: { bot: 'drop', agent: 'hash' } })
    const writers = [VISIT, { ...VISIT, doc: 'again' }].map((schema) => lake.writer(schema))
    const kinds = [{ bot: true }, {}, {}, { agent: 'crawler' }, { agent: null }, { agent: 'crawlers' }]
    const visits = Array.from({ length: 6000 }, (_, n) => visit(n, kinds[(n + (n >> 4)) % 6]))
    const events = visits.map((each) => writers[(each.n >> 1) % 2](each))
    const { rows } = await land(lake, [
      ...events,
      Buffer.from('bad'),
      null,
      { key: Buffer.from('test'), value: events[1] },
    ])

    const kept = visits.filter(({ n, bot, agent }) => !bot && agent !== 'crawler' && agent !== null && n !== 7)
    expect(rows.slice(0, -1)).toMatchObject(
      kept.map(({ n, agent, tags }) => ({
        ...{ n: `${n}`, _offset: `${n}`, _schema_id: `${writers[(n >> 1) % 2].id}` },
        ...{ bot: null, agent: hashOf(agent), tags },
      })),
    )
    const skipped = 6001 - kept.length
    const epoch = async () =>
      (await audit(lake.config(), { broker: lake.source, kafka: true })).datasets[0].partitions[0].epochs[0]
    expect(await epoch()).toMatchObject({ ok: true, rows: kept.length + 1, letters: 1, skipped })
    expect((await status(lake.config())).datasets).toMatchObject([{ skipped, letters: 1 }])
    const commits = lake.logs.filter(({ msg }) => msg === 'committed')
    expect(commits.reduce((sum, commit) => sum + commit.skipped, 0)).toBe(skipped)

    await deltaRs(lake, 'table.delete("n = 1")')
    expect(await epoch()).toMatchObject({ ok: false, deleted: { count: 1 } })
  })

  it('lets no skipped event change the table, and skips letters in a replay', async () => {
    const lake = await ruledLake({ skip: [{ field: 'bot', equals: true }] })
    const wider = lake.writer(record('Visit', { ...FIELDS, more: 'int' }))
    const write = lake.writer(VISIT)
    const bare = [true, false, true].map((bot, n) => write(visit(n, { bot })).subarray(5))
    await land(lake, [write(visit(9)), wider(visit(8, { bot: true, more: 1 })), ...bare])
    expect(await columnTypes(lake)).not.toHaveProperty('more')
    lake.file('visit.avsc', VISIT)
    expect(await lake.dlqJson('replay --writer-schema visit.avsc --yes')).toMatchObject({ landed: 1, skipped: 2 })
    expect((await lake.rows()).map(({ n, _offset }) => `${n}@${_offset}`)).toEqual(['9@0', '1@3'])
    expect(await audit(lake.config(), { broker: lake.source, kafka: true })).toMatchObject({ ok: true })
    expect((await status(lake.config())).datasets).toMatchObject([{ skipped: 3, letters: 0 }])
  })
})
