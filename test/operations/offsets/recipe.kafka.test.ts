import { expect, it } from 'vitest'
import { BLOCKS } from '../../docs/pages.ts'
import { BAD } from '../../sink/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { describeWithKafka, produce } from '../../support/kafka.ts'
import { describeWithPython } from '../../support/python.ts'
import { at, mendAsShown, sluice } from '../helpers.ts'

describeWithKafka("the manual's recipe", () => {
  describeWithPython('for reading a range again', () => {
    it('leaves each event once, and only the range from the second reading', async () => {
      const lake = await kafkaLake({ partitions: 2, topic: { 'retention.ms': -1 }, dataset: { name: 'orders' } })
      const times = ['09:30', '10:00', '10:30', '11:00', '11:30']
      for (const partition of [0, 1]) {
        const events = times.map((time) => ({ partition, value: lake.good(time)[0], timestamp: `${at(time)}` }))
        await produce(lake.name, events.toSpliced(2, 0, { partition, value: BAD, timestamp: `${at('10:15')}` }))
      }
      await lake.run('--until-caught-up').status

      const { code } = BLOCKS.find(({ page, code }) => page === 'docs/offsets.md' && code.includes('--to furthest'))
      const results = []
      for (const line of code.trim().split('\n')) results.push(await sluice(lake, line.replace('sluice ', '')))
      expect(results.map(({ status }) => status)).toEqual([0, 0, 0, 3])
      expect(results[2].out).not.toMatch(/SKIPS|LAND AGAIN/)
      expect((await mendAsShown(results[3].out)).status).toBe(0)

      await lake.produce(lake.good('later'), 1)
      await lake.run('--until-caught-up').status
      const rows = (await lake.rows({ table: 'orders' })).map(({ id, _epoch }) => `${id}@${_epoch}`)
      const each = ['09:30@0', '11:00@0', '11:30@0', '10:00@1', '10:30@1']
      expect(rows).toEqual([...each, ...each, 'later@2'])
      expect(await lake.letterIds('orders')).toEqual([`${lake.name}/0/2@1`, `${lake.name}/1/2@1`])
      expect((await sluice(lake, 'audit --kafka')).status).toBe(0)
    })
  })
})
