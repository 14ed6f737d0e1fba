import { expect, it } from 'vitest'
import { LETTER_LIST_MARK } from '../../../src/table/marks.ts'
import { BAD, eventually, REC } from '../../sink/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { describeWithKafka } from '../../support/kafka.ts'
import { lost, start, withDlq } from './helpers.ts'

const ROUNDS = 4
const PER_ROUND = 400

describeWithKafka('three replays and a purge that race a daemon', () => {
  it('land each cured letter once, whichever are killed', { timeout: 180_000 }, async () => {
    // Small batches make many letter files, and so many steps for a kill to fall between.
    const lake = withDlq(await kafkaLake({ partitions: 2, dataset: { batch: { maxEvents: 40, maxAge: '50ms' } } }))
    const cured = structuredClone(lake.json)
    cured.datasets[0].schemaOverrides = { 77: lake.file('rec.avsc', REC) }
    lake.file('cured.json', cured)
    lake.file('same.mjs', 'export default (event) => event')
    const replay = (...flags) => start(lake, 'dlq replay -c cured.json --yes', ...flags)
    const letterList = async () => (await lake.table()).mark(LETTER_LIST_MARK)
    const expected = []
    async function feed(partition) {
      const values = Array.from({ length: PER_ROUND }, (_, index) => {
        if (index % 10 === 9) return BAD
        expected.push(`${expected.length}`)
        return index % 10 === 0 ? lake.good(expected.at(-1))[0] : lost(expected.at(-1))
      })
      await lake.produce(values, partition)
    }

    await feed(0)
    let daemon = lake.run()
    await daemon.logged('"committed"')
    for (let round = 0; round < ROUNDS; round++) {
      // One with a transform does not queue up as a task, so only its commit keeps it from doubling rows.
      const replays = [replay(), replay('--transform same.mjs'), replay()]
      const purge = start(lake, `dlq purge --yes --contains s3cr3t --partition ${round % 2}`)
      for (const [index, { child, done }] of replays.entries()) {
        const before = await letterList()
        let isOver = false
        void done.then(() => {
          isOver = true
        })
        await feed(index % 2)
        await eventually(async () => expect(isOver || (await letterList()) !== before).toBe(true))
        if (index !== round) child.kill('SIGKILL')
      }
      if (round === 1) {
        daemon.kill('SIGKILL')
        await daemon.status
        daemon = lake.run()
      }
      for (const { status, err } of await Promise.all(replays.map(({ done }) => done)))
        expect([null, 0, 3], err).toContain(status)
      expect(await purge.done).toMatchObject({ status: 0, err: '' })
    }
    daemon.kill('SIGTERM')
    await daemon.status
    expect(await lake.run('--until-caught-up').status).toBe(0)
    expect([0, 3]).toContain((await replay().done).status)

    expect(await lake.ids()).toEqual(expected.sort())
    expect((await lake.letters()).filter(({ value }) => value !== BAD.toString('base64'))).toEqual([])
    expect(await start(lake, 'audit --kafka').done).toMatchObject({ status: 0, out: expect.stringContaining('clean') })
  })
})
