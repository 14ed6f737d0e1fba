import { describe, expect, it } from 'vitest'
import { ConfigError } from '../../src/core/errors.ts'
import { BAD, eventually, ID, recLake, record, watchedPolicy } from './helpers.ts'

const messages = (values) => values.map((value) => ({ value }))

it('lands several datasets, each under its own policy', async () => {
  const lake = await recLake()
  lake.json.datasets.push({ name: 'others', topics: ['others'], failurePolicy: 'discard' })
  lake.send([...lake.good('a'), BAD])
  lake.source.createTopic('others')[0].append(messages([BAD, ...lake.good('b')]))
  await lake.catchUp()
  expect([await lake.ids(), await lake.letterIds()]).toEqual([['a'], ['events/0/1']])
  expect([await lake.ids('others'), await lake.letterIds('others')]).toEqual([['b'], []])
})

it('gives each topic of a pattern its table, new ones too', async () => {
  const dataset = { name: 'raw/{topic}', topicPattern: 'ev.*', exclude: 'evil', batch: { maxAge: '20ms' } }
  const lake = await recLake({ dataset })
  lake.send(lake.good('a'))
  lake.start()
  await eventually(async () => expect(await lake.ids('raw/events')).toEqual(['a']))
  for (const topic of ['evil', 'even']) lake.source.createTopic(topic)[0].append(messages(lake.good(topic)))
  await eventually(async () => expect(await lake.ids('raw/even')).toEqual(['even']))
  expect([await lake.ids('raw/events'), await lake.ids('raw/evil')]).toEqual([['a'], []])
})

describe('a table for each record', () => {
  async function routed(dataset = {}) {
    const lake = await recLake({ partitions: 2, dataset: { name: '{record}', ...dataset } })
    const [order, refund] = ['Order', 'Refund'].map((name) => lake.writer(record(name, ID), name))
    const pair = (id) => [order({ id }), refund({ id })]
    const both = async () => [await lake.ids('Order'), await lake.ids('Refund')]
    return { lake, pair, both, order, refund }
  }

  it('keeps letters and tombstones, which belong to no record', async () => {
    const { lake, pair, both } = await routed()
    lake.send([...pair('a'), BAD, null, ...pair('b')])
    await lake.catchUp()
    expect(await both()).toEqual(Array(2).fill(['a', 'b']))
    expect(await lake.letterIds('_home-table')).toEqual(['events/0/2'])
    expect((await lake.table('null-values')).files.size).toBe(1)
  })

  it.each(['Order', 'Refund'])('is completed by the next writer when one dies before it reaches %s', async (table) => {
    const { lake, pair, both } = await routed({ batch: { maxEvents: 2 } })
    lake.send(pair('a'))
    let isDead = false
    const faults = ({ name, path }) => {
      isDead ||= name === 'putIfAbsent' && path.startsWith(`${table}/_delta_log/`) && path.endsWith('1.json')
      return isDead ? 'fail' : undefined
    }
    await lake.sink({ faults })
    await eventually(() => expect(lake.logged('the dataset waits')).not.toEqual([]))
    expect([(await lake.table('_home-table')).version, await lake.ids(table)]).toEqual([0, []])
    await lake.catchUp()
    expect(await both()).toEqual([['a'], ['a']])
  })

  it('takes the commits of two members', async () => {
    const { lake, pair, both } = await routed({ batch: { maxEvents: 2 } })
    for (const partition of [0, 1])
      lake.send(
        ['a', 'b', 'c'].flatMap((id) => pair(id + partition)),
        partition,
      )
    for (const partition of lake.topic) await lake.sink({ partitions: [partition] })
    await eventually(async () => expect(await both()).toEqual(Array(2).fill(['a0', 'a1', 'b0', 'b1', 'c0', 'c1'])))
  })

  it('keeps the files of a commit that is under way when another partition meets a wrong config', async () => {
    const { lake, order, refund } = await routed({ batch: { maxEvents: 1 } })
    lake.send([order({ id: 'a' })], 0)
    lake.send([refund({ id: 'b' })], 1)
    let refuse: (() => void) | undefined
    const { change } = watchedPolicy(async (method) => {
      if (method !== 'sync') return
      await eventually(() => refuse())
      await lake.ids('Order')
    })
    const refused = () =>
      new Promise((_, reject) => {
        refuse = () => reject(new ConfigError('wrong'))
      })
    const sink = await lake.sink({
      change(options) {
        const openRecordTable = (name) => (name === 'Refund' ? refused() : options.rows.openRecordTable(name))
        return { ...change(options), rows: { ...options.rows, openRecordTable } }
      },
    })
    await eventually(() => expect(sink.holds).toMatchObject([{ hold: { code: 'INVALID_CONFIG', retryAt: null } }]))
    await eventually(async () => expect(await lake.ids('Order')).toEqual(['a']))
  })
})
