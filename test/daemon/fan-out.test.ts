import { expect, it } from 'vitest'
import { audit, resume, status, waitThrough } from '../../src/index.ts'
import { sluice } from '../operations/helpers.ts'
import { BAD, eventually, recLake, retryThen } from '../sink/helpers.ts'
import { endpointsAt } from './endpoints.ts'

const into = (name, more = {}) => ({ name, topics: ['events'], batch: { maxAge: '20ms' }, ...more })

it('lands a topic in each dataset by its own policy and start', async () => {
  const lake = await recLake({ config: { datasets: [into('all'), into('clean', { failurePolicy: 'discard' })] } })
  lake.send([...lake.good('a'), BAD])
  await lake.catchUp()
  lake.json.datasets.push(into('late', { startFrom: 'latest' }), { name: 'by/{topic}', topicPattern: 'ev.*' })
  await lake.catchUp()
  lake.send([...lake.good('b'), BAD])
  await lake.catchUp()
  const tables = ['all', 'clean', 'late', 'by/events']
  expect(await Promise.all(tables.map(lake.ids))).toEqual([['a', 'b'], ['a', 'b'], ['b'], ['a', 'b']])
  const { ok, datasets } = await audit(lake.config(), { broker: lake.source, kafka: true })
  expect([ok, datasets.map(({ letters }) => letters)]).toEqual([true, [2, 0, 1, 2]])
  const checked = (await sluice(lake, 'check --json')).json
  expect([checked.ok, checked.datasets.length]).toEqual([true, 4])
  const { out } = await sluice(lake, 'dlq list --id events/0/3')
  expect(out.match(/^\S+ +\S+/gm).map((line) => line.split(/ +/)[1])).toEqual(['all', 'late', 'by/events'])
})

it('lets the others go on while one is parked, and tells the source of the one behind', async () => {
  const lake = await recLake({
    config: { datasets: [into('all'), into('strict', { failurePolicy: retryThen(1, undefined) })] },
  })
  lake.json.http = { port: 0 }
  const told = []
  lake.topic[0].landed = (next) => told.push(next)
  lake.send([...lake.good('a'), BAD, ...lake.good('b')])
  const daemon = lake.start()
  const scope = { broker: lake.source }
  const states = async () => (await status(lake.config(), scope)).datasets.map(({ state, lag }) => [state, lag])
  await eventually(async () =>
    expect(await states()).toEqual([
      ['ok', 0],
      ['parked', 2],
    ]),
  )
  await eventually(() => expect(Math.max(...told)).toBe(1))
  const { get, metrics } = endpointsAt(lake.logged('listening')[0].port)
  await eventually(async () =>
    expect(await metrics()).toMatchObject({
      'sluice_lag_offsets{dataset="all",topic="events",partition="0"}': 0,
      'sluice_lag_offsets{dataset="strict",topic="events",partition="0"}': 2,
      'sluice_parked_partitions{dataset="all"}': 0,
      'sluice_parked_partitions{dataset="strict"}': 1,
      'sluice_assigned_partitions{worker="1"}': 1,
    }),
  )
  expect(await get('/readyz')).toEqual([503, expect.stringMatching(/^dataset strict is parked: \w+\n$/)])
  const wait = (dataset?) => waitThrough(lake.config(), { ...scope, dataset, through: Date.now() - 1 })
  await expect(wait('all')).resolves.toMatchObject({ datasets: ['all'] })
  await expect(wait()).rejects.toThrow('strict: events/0 is parked')

  await daemon.stop()
  lake.json.datasets[1].failurePolicy = 'save'
  expect((await resume(lake.config())).resumed).toMatchObject([{ dataset: 'strict' }])
  await lake.catchUp()
  expect([await lake.ids('strict'), told.at(-1)]).toEqual([['a', 'b'], 3])
  await expect(wait()).resolves.toMatchObject({ datasets: ['all', 'strict'], partitions: 1 })
})

it('reads no topic that two patterns would put in one folder', async () => {
  const datasets = [
    { name: '{topic}', topicPattern: 'ev.*' },
    { name: '{topic}/copy', topicPattern: '.*ts' },
  ]
  const lake = await recLake({ config: { datasets } })
  lake.send(lake.good('a'))
  await expect(lake.catchUp()).rejects.toThrow('{topic}/copy and {topic}, which would share the folder events')
  datasets[1].topicPattern = 'ev.*'
  expect(lake.config).toThrow('datasets[1].name: "{topic}/copy" would share a folder')
})
