import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { status, waitThrough } from '../../../src/index.ts'
import { eventually } from '../../sink/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { describeWithKafka, produce, uniqueName, withProducer } from '../../support/kafka.ts'
import { openSource, readUntil } from '../../support/kafka-source.ts'
import { sluice, span } from '../helpers.ts'

const transactional = (work) => withProducer(work, { transactionalId: uniqueName(), maxInFlightRequests: 1 })

async function audited(lake, flags = '') {
  const { status, json } = await sluice(lake, `audit --json${flags}`)
  return { status, ...json.datasets[0].partitions[0].epochs[0] }
}

/** With one event in each batch, each file holds one row. */
async function loseRow(lake, offset) {
  const files = [...(await lake.table()).files]
  const [path] = files.find(([, { stats }]) => JSON.parse(stats).minValues._offset === offset)
  rmSync(join(lake.path(), path))
}

describeWithKafka('a topic with holes of its own', () => {
  it('from transactions: has no lag and a clean audit, which with --kafka names a lost row', async () => {
    const lake = await kafkaLake({ dataset: { batch: { maxEvents: 1 } } })
    await transactional(async (producer) => {
      for (const [end, ...ids] of [
        ['commit', 'a', 'b'],
        ['abort', 'x'],
        ['commit', 'c'],
      ]) {
        const transaction = await producer.transaction()
        await transaction.send({ topic: lake.name, messages: lake.good(...ids).map((value) => ({ value })) })
        await transaction[end]()
      }
    })
    await eventually(async () => expect(await lake.ends()).toEqual([7]))
    expect(await lake.run('--until-caught-up').status).toBe(0)
    expect((await status(lake.config())).datasets).toMatchObject([{ lag: 0, isEstimate: false }])
    expect(await audited(lake, ' --kafka')).toMatchObject({ status: 0, rows: 3, holes: 4, compared: span(0, 6) })
    await loseRow(lake, 5)
    const [counted, named] = await Promise.all([audited(lake), audited(lake, ' --kafka')])
    expect(counted).toMatchObject({ status: 3, missing: { count: 1, offsets: [], among: [span(2, 6)] } })
    expect(named).toMatchObject({ status: 3, missing: { count: 1, offsets: [span(5)] } })
  })

  it('from compaction, before and after it was read: has a clean audit, which names a lost row', async () => {
    const topic = { 'cleanup.policy': 'compact', 'segment.ms': 1, 'min.cleanable.dirty.ratio': 0 }
    const lake = await kafkaLake({ topic, dataset: { batch: { maxEvents: 1 } } })
    const [partition] = await openSource({ topics: [lake.name] }).source.partitions()
    let age = 60
    async function compacted(ids, end, left) {
      for (const id of ids) {
        const timestamp = `${Date.now() - --age * 1000}`
        await produce(lake.name, [{ key: id[0], value: lake.good(id)[0], timestamp }])
      }
      await eventually(async () => expect(await readUntil(partition.read(0), end)).toHaveLength(left))
    }
    await compacted(['a0', 'b1', 'b2', 'c3', 'd4'], 5, 4)
    await lake.run('--until-caught-up').status
    await compacted(['c5', 'e6'], 7, 5)
    expect(await audited(lake, ' --kafka')).toMatchObject({ status: 0, rows: 4, holes: 1 })
    await loseRow(lake, 2)
    expect(await audited(lake, ' --kafka')).toMatchObject({ status: 3, missing: { count: 1, offsets: [span(2)] } })
  })

  it('is not complete while a transaction is open', async () => {
    const lake = await kafkaLake({ dataset: { batch: { maxAge: '50ms' } } })
    await lake.produce(lake.good('a'))
    lake.run()
    await eventually(async () => expect(await lake.ids()).toEqual(['a']))
    await transactional(async (producer) => {
      const transaction = await producer.transaction()
      const sentAt = Date.now()
      await transaction.send({ topic: lake.name, messages: [{ value: lake.good('b')[0] }] })
      const [{ completeThrough, isEstimate }] = (await status(lake.config())).datasets
      expect([Date.parse(completeThrough) < sentAt, isEstimate]).toEqual([true, true])
      const looks = []
      const waiting = waitThrough(lake.config(), { through: Date.now(), onProgress: (each) => looks.push(each) })
      await eventually(() => expect(looks[0]).toHaveLength(1))
      await transaction.commit()
      await waiting
    })
    expect(await lake.ids()).toEqual(['a', 'b'])
  })
})
