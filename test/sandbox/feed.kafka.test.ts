import { expect, it } from 'vitest'
import { FEED, runFeed } from '../../sandbox/feed.mjs'
import { startRegistry } from '../../sandbox/registry.mjs'
import { describeWithKafka, withAdmin } from '../support/kafka.ts'

describeWithKafka('the example feed', () => {
  it('fills its topic, and stops what it started', async () => {
    const stopping = new AbortController()
    let running: Promise<void>
    const { brokers, registryUrl } = await new Promise((ready, failed) => {
      running = runFeed({ signal: stopping.signal, ready }).catch(failed)
    })
    try {
      const ends = await withAdmin((admin) => admin.fetchTopicOffsets(FEED.topic), brokers)
      expect(ends).toHaveLength(FEED.partitions)
      expect(ends.reduce((sum, { high }) => sum + Number(high), 0)).toBeGreaterThan(FEED.goodPerSecond)
      expect(await (await fetch(`${registryUrl}/subjects`)).json()).toContain('orders-value')
    } finally {
      stopping.abort()
      await running
    }
    await expect(fetch(registryUrl)).rejects.toThrow()
  }, 180_000)

  it.each(['kafkaPort', 'registryPort'])('names the %s when it is taken', async (option) => {
    const occupant = await startRegistry()
    const port = Number(new URL(occupant.url).port)
    const running = runFeed({ [option]: port, signal: AbortSignal.abort(), ready() {} }).finally(occupant.stop)
    await expect(running).rejects.toMatchObject({ code: 'EADDRINUSE', port })
  })
})
