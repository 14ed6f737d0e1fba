import { expect, it } from 'vitest'
import { BAD, eventually } from '../sink/helpers.ts'
import { kafkaLake } from '../sink/kafka-lake.ts'
import { describeWithKafka } from '../support/kafka.ts'
import { ask, textOf } from './helpers.ts'

describeWithKafka('the daemon', () => {
  it('serves the console at /, with rate, lag and letters', async () => {
    const lake = await kafkaLake({ dataset: { batch: { maxAge: '50ms' } } })
    lake.json.http = { port: 0 }
    const daemon = lake.run()
    await daemon.logged('"listening"')
    const url = `http://127.0.0.1:${/"port":(\d+)/.exec(daemon.log)[1]}/`
    // A rate takes two commits with events.
    await lake.produce(lake.good('a'))
    await daemon.logged('"rows":1')
    await lake.produce([BAD])
    await daemon.logged('"letters":1')
    expect((await ask(url)).body).toContain('<title>Overview')
    await eventually(async () => {
      const cells = await textOf(`${url}parts/health`)
      expect(cells).toMatch(/events ok 1 (0\.[1-9]|[1-9][\d.]*) 0 (\d{4}-\S+ \S+ ){2}1 /)
    })
    expect((await ask(`${url}letter?id=${lake.name}/0/1`)).body).toContain('JSON text')
    expect((await ask(`${url}healthz`)).body).toBe('ok\n')
  })
})
