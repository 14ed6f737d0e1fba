import { expect, it } from 'vitest'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { describeWithKafka } from '../../support/kafka.ts'
import { rawWriter, record } from '../avro/helpers.ts'
import { checkReport } from './helpers.ts'

describeWithKafka('sluice check, with subjects that are named after records', () => {
  it("passes only if the credentials may read the schemas of the topic's events", async () => {
    const lake = await kafkaLake()
    await lake.produce([rawWriter(lake, record('Order', { id: 'string' }), 'Order')('a')])
    lake.registry.behaviour.mayRead = (subject) => subject === 'Order'
    expect(await checkReport(lake)).toMatchObject({
      status: 0,
      datasets: [{ notes: [expect.stringContaining("gives the schemas of the topic's events")] }],
    })
    lake.registry.behaviour.mayRead = (subject) => subject === 'events-value'
    expect(await checkReport(lake)).toMatchObject({
      status: 1,
      datasets: [{ problems: [expect.stringMatching(/^the subject .*-value: .*HTTP 403/)] }],
    })
  })
})
