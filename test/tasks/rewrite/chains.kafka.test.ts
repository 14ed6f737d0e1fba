import { setTimeout } from 'node:timers/promises'
import { expect, it, vi } from 'vitest'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { createTopic, describeWithKafka, produce } from '../../support/kafka.ts'
import { describeWithPython } from '../../support/python.ts'
import { sluice } from '../helpers.ts'
import { chainsOf, seedsFrom } from './chains.ts'

const VERSIONS = 5
const WIDENS = /events wait while the table is widened/

describeWithKafka('chains of backward-compatible changes', () => {
  describeWithPython('under two daemons that are killed as they widen', () => {
    it('land exactly, at the latest after sluice widen and a replay', { timeout: 300_000 }, async () => {
      const lake = await kafkaLake()
      const topicOf = () => createTopic({ partitions: 2 })
      const chains = await chainsOf(lake, seedsFrom(100, 6), topicOf, { versions: VERSIONS, events: 30 })
      const daemons = [lake.run(), lake.run()]
      let kills = 0
      for (let version = 0; version < VERSIONS; version++) {
        const seen = daemons.map(({ log }) => log.length)
        for (const { topic, messages } of chains.step())
          await produce(
            topic,
            messages.map((message, index) => ({ ...message, partition: index % 2 })),
          )
        let hasLanded = false
        const landed = sluice(lake, ['wait', '--through', 'now', '--timeout', '2m']).finally(() => (hasLanded = true))
        const widening = () => daemons.findIndex(({ log }, at) => WIDENS.test(log.slice(seen[at])))
        await vi.waitUntil(() => hasLanded || widening() >= 0, { timeout: 130_000, interval: 2 })
        const victim = widening()
        if (victim >= 0) {
          // Spreads the kills over the life of a task.
          await setTimeout(20 * kills++)
          daemons[victim].kill('SIGKILL')
          daemons[victim] = lake.run()
        }
        expect((await landed).status).toBe(0)
      }
      expect(kills).toBeGreaterThan(1)
      expect((await chains.letters()).filter(({ cause }) => cause.kind !== 'narrow-column')).toEqual([])

      for (const words of [['widen', '--yes'], ['dlq', 'replay', '--yes'], ['audit']]) {
        const { status, out, err } = await sluice(lake, words)
        expect(status, out + err).toBe(0)
      }
      expect(await chains.letters()).toEqual([])
      await chains.expectExact()
    })
  })
})
