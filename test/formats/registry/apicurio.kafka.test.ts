import { afterAll, beforeAll, expect, it } from 'vitest'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { APICURIO_TOOLS, startApicurio } from '../../support/apicurio.ts'
import { describeWithKafka, produce } from '../../support/kafka.ts'
import { createLake, framed } from '../../support/lake.ts'
import { describeNeeding } from '../../support/needing.ts'
import { apicurioHeader, body, land, longFramed, record } from '../avro/helpers.ts'
import * as json from '../json/helpers.ts'
import { serializedByConfluent, unlikePython } from '../protobuf/helpers.ts'
import { checkReport, LOOKS_LIKE_GUID, reference, sluice, status } from './helpers.ts'

describeWithKafka('the real command', () => {
  describeNeeding(APICURIO_TOOLS, 'with Apicurio', () => {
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
        "5 the event's type is message A, but the dataset holds Order records",
        expect.stringMatching(/^6 .*unknown magic byte/),
      ])
      expect(await sluice(lake, 'audit --kafka')).toMatchObject({ status: 0 })
    })

    it("lands the events of Confluent's Protobuf serializer as Python reads them", async () => {
      const lake = await apicurioLake()
      lake.json.datasets[0].key = 'decoded'
      const messages = await serializedByConfluent(apicurio.url, lake.name)
      expect((await checkReport(lake)).datasets[0].notes.join()).toContain('this assumes shop.Key')
      await produce(
        lake.name,
        messages.map(({ key, value }) => ({ key, value })),
      )
      const [{ notes, tables }] = (await checkReport(lake)).datasets
      expect([notes, tables[0].columns[1].name]).toEqual([[], 'lines'])
      const daemon = lake.run('--until-caught-up')
      expect(await daemon.status, daemon.log).toBe(0)
      expect(await lake.letters()).toEqual([])
      expect(await unlikePython(lake)).toEqual([])
      expect(await checkReport(lake)).toMatchObject({ status: 0 })
    })

    it("lands the events of Confluent's JSON serializer as Python reads them", async () => {
      const lake = await apicurioLake()
      lake.json.datasets[0].key = 'decoded'
      const messages = await json.serializedByConfluent(apicurio.url, lake.name)
      await produce(
        lake.name,
        messages.map(({ key, value }) => ({ key, value })),
      )
      const daemon = lake.run('--until-caught-up')
      expect(await daemon.status, daemon.log).toBe(0)
      expect(await lake.letters()).toEqual([])
      await json.expectAsPythonReads(lake, messages)
      expect(await checkReport(lake)).toMatchObject({ status: 0 })
    })

    /** Through Apicurio's own API, as its serializers do. */
    async function create(group, artifactId, schema, references = []) {
      const response = await fetch(new URL(`/apis/registry/v2/groups/${group}/artifacts`, apicurio.url), {
        method: 'POST',
        headers: {
          'content-type': 'application/create.extended+json',
          'x-registry-artifactid': artifactId,
          'x-registry-artifacttype': typeof schema === 'string' ? 'PROTOBUF' : 'AVRO',
        },
        body: JSON.stringify({ content: typeof schema === 'string' ? schema : JSON.stringify(schema), references }),
      })
      expect(response.status).toBe(200)
      return response.json()
    }

    it.each(['/apis/ccompat/v6', '/apis/registry/v2', ''])(
      "reads its own ids and headers, at the URL '%s'",
      async (path) => {
        const lake = await createLake({ dataset: { key: 'avro' } })
        const group = `g${path.length}`
        lake.json.schemaRegistry = { url: new URL(apicurio.url).origin + path, flavor: 'apicurio', notFoundGrace: '0s' }
        // One text under several artifacts sets the two kinds of id apart.
        const key = await create(group, 'key', { type: 'string' })
        for (const name of ['a', 'b']) await create(group, name, { type: 'string' })
        await create(group, 'Status', status('PAID', 'CANCELLED'))
        const { globalId, contentId } = await create(
          group,
          'Order',
          record('Order', { id: 'string', status: 'Status' }),
          [{ groupId: group, artifactId: 'Status', version: '1', name: 'Status' }],
        )
        const protobuf = await create(group, 'other', 'syntax = "proto3"; message A {}')
        expect(globalId).not.toBe(contentId)
        const named = (kind, id, value) => ({ value, headers: [apicurioHeader(`value.${kind}`, id)] })
        const { rows, causes } = await land(lake, [
          framed(contentId, body('a', 0)),
          named('globalId', globalId, body('b', 1)),
          named('contentId', contentId, body('', 1)),
          longFramed(globalId, body('d', 0)),
          {
            key: body('k'),
            value: longFramed(globalId, body('e', 0)),
            headers: [apicurioHeader('key.globalId', key.globalId)],
          },
          named('globalId', 999_999, body('x')),
          named('contentId', -(2n ** 62n), body('x')),
          named('globalId', protobuf.globalId, body(0)),
          framed(999_999, body('x')),
          LOOKS_LIKE_GUID,
        ])
        expect(rows.map(({ id, status, _schema_id, _key }) => [id, status, _schema_id, _key])).toEqual([
          ['a', 'PAID', `${contentId}`, null],
          ['b', 'CANCELLED', `globalId:${globalId}`, null],
          ['', 'CANCELLED', `contentId:${contentId}`, null],
          ['d', 'PAID', `globalId:${globalId}`, null],
          ['e', 'PAID', `globalId:${globalId}`, 'k'],
        ])
        expect(causes).toEqual([
          '5 MISSING_SCHEMA -: the registry has no schema with the id globalId:999999',
          expect.stringMatching(/^6 .*no schema with the id contentId:-/),
          expect.stringMatching(/^7 .*message A, but the dataset holds Order/),
          expect.stringMatching(/^8 .*no schema/),
          expect.stringMatching(/^9 .*no schema/),
        ])

        const other = await createLake()
        other.json.schemaRegistry = { ...lake.json.schemaRegistry, prefixId: 'globalId' }
        expect((await land(other, [framed(globalId, body('f', 1))])).fields).toEqual([{ id: 'f', status: 'CANCELLED' }])
      },
    )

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
