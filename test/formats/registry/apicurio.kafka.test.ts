import { afterAll, beforeAll, expect, it } from 'vitest'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { apicurioTools, startApicurio } from '../../support/apicurio.ts'
import { describeWithKafka } from '../../support/kafka.ts'
import { framed } from '../../support/lake.ts'
import { describeNeeding } from '../../support/needing.ts'
import { body, record } from '../avro/helpers.ts'
import { checkReport, LOOKS_LIKE_GUID, reference, sluice, status } from './helpers.ts'

describeWithKafka('the real command', () => {
  describeNeeding(apicurioTools(), 'with Apicurio', () => {
    let apicurio: Awaited<ReturnType<typeof startApicurio>>
    beforeAll(async () => {
      apicurio = await startApicurio()
    })
    afterAll(() => apicurio?.stop())

    async function apicurioLake(url = apicurio.url) {
      const lake = await kafkaLake()
      lake.json.schemaRegistry.url = url
      return lake
    }

    it('lands events with references, and makes letters of unknown ids, other formats and garbage', async () => {
      const lake = await apicurioLake()
      await apicurio.register('Status', status('PAID', 'CANCELLED'))
      await apicurio.register('Line', record('Line', { status: 'Status' }), { references: [reference('Status')] })
      const order = await apicurio.register(`${lake.name}-value`, record('Order', { id: 'string', line: 'Line' }), {
        references: [reference('Line')],
      })
      const protobuf = await apicurio.register('other', 'syntax = "proto3"; message A {}', { schemaType: 'PROTOBUF' })
      await lake.produce([
        framed(999_999, body('x')),
        framed(order, body('a', 0)),
        framed(-5, body('x')),
        framed(0, body('x')),
        LOOKS_LIKE_GUID,
        framed(protobuf, body(0)),
        Buffer.from('garbage'),
        framed(order, body('b', 1)),
      ])

      const { status: checked, datasets } = await checkReport(lake)
      expect([checked, datasets[0].tables[0].columns[1].name]).toEqual([0, 'line'])
      const daemon = lake.run('--until-caught-up')
      expect(await daemon.status, daemon.log).toBe(0)
      expect(await lake.rows()).toMatchObject([
        { id: 'a', line: { status: 'PAID' } },
        { id: 'b', line: { status: 'CANCELLED' } },
      ])
      expect((await lake.letters()).map(({ offset, cause }) => `${offset} ${cause.message}`)).toEqual([
        '0 the registry has no schema with the id 999999',
        '2 the registry has no schema with the id -5',
        '3 the registry has no schema with the id 0',
        expect.stringMatching(/^4 the registry has no schema/),
        '5 the schema is PROTOBUF, not Avro',
        expect.stringMatching(/^6 .*unknown magic byte/),
      ])
      expect(await sluice(lake, 'audit --kafka')).toMatchObject({ status: 0 })
    })

    it("makes no letter when the URL lacks the path of Confluent's API", async () => {
      const lake = await apicurioLake(new URL(apicurio.url).origin)
      await lake.produce([LOOKS_LIKE_GUID])
      const daemon = lake.run()
      await daemon.logged('check schemaRegistry.url')
      daemon.kill('SIGTERM')
      await daemon.status
      expect([await lake.letters(), (await checkReport(lake)).status]).toEqual([[], 1])
    })
  })
})
