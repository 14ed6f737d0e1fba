import { describe, expect, it } from 'vitest'
import { openLake } from '../../../src/lake/lake.ts'
import { replayKind } from '../../../src/tasks/replay/kind.ts'
import { Submitter } from '../../../src/tasks/submitter.ts'
import { ID, REC, record } from '../../sink/helpers.ts'
import { block, header } from '../../sources/files/helpers.ts'
import { bare, dlqLake, lost, start } from './helpers.ts'

const EMAIL = 'ada@example.com'

/** It hides the id, which stands for an email, and refuses events until it is mended. */
const parser = ({ isMended = false, takesFiles = false } = {}) => `
const hide = (datum) => ({
  schema: ${JSON.stringify(REC)},
  value: { id: 'hidden ' + datum.subarray(1, 1 + datum[0] / 2).length, msg: null },
})
export default ({ NonRecoverableEventError }) => ({
  parse({ value }) {
    if (${isMended}) return hide(value.subarray(5))
    throw new NonRecoverableEventError('MISSING_SCHEMA', 'not known here')
  },
  ${takesFiles ? 'parseFileRecord: ({ value }) => hide(value),' : ''}
})`

async function pluginLake() {
  const lake = await dlqLake()
  let version = 0
  const useParser = (options = {}) => {
    lake.json.datasets[0].parser = { module: lake.file(`parser-${++version}.mjs`, parser(options)) }
    lake.file('sluice.json', lake.json)
  }
  useParser()
  lake.file('writer.avsc', REC)
  lake.file('a.avro', Buffer.concat([header({ schema: REC }), block([bare(EMAIL)])]))
  return Object.assign(lake, { useParser })
}

describe('a replay of a dataset with a parser plugin', () => {
  async function lakeWithLetter(value = lost(EMAIL)) {
    const lake = await pluginLake()
    lake.send([value])
    await lake.catchUp()
    return lake
  }

  it('is advised to go through the plugin, and then does', async () => {
    const lake = await lakeWithLetter()
    const [{ remedy }] = (await lake.dlqJson('summary')).groups
    expect(JSON.stringify(remedy)).not.toMatch(/--writer-schema|--bypass-parser|schemaOverrides/)
    lake.useParser({ isMended: true })
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect(await lake.ids()).toEqual(['hidden 15'])
  })

  it.each([
    ['--writer-schema writer.avsc', lost(EMAIL)],
    ['--transform builtin:json', Buffer.from(JSON.stringify({ id: EMAIL, msg: null }))],
  ])('refuses %s until the bypass is asked for', async (option, value) => {
    const lake = await lakeWithLetter(value)
    for (const words of [option, `${option} --yes`])
      expect(await lake.dlq('replay', words)).toMatchObject({
        status: 2,
        err: expect.stringContaining('--bypass-parser'),
      })
    expect(await lake.ids()).toEqual([])
    expect(await lake.dlqJson('replay --yes --bypass-parser', option)).toMatchObject({ landed: 1 })
    expect(await lake.ids()).toEqual([EMAIL])
  })

  it("does not stand in the way of another dataset's --writer-schema", async () => {
    const lake = await lakeWithLetter()
    lake.json.datasets.push({ name: 'plain', topics: ['plain'] })
    lake.source.createTopic('plain')[0].append([{ value: bare('b') }])
    await lake.catchUp()
    expect(await lake.dlq('replay --yes --writer-schema writer.avsc')).toMatchObject({ status: 2 })
    expect(await lake.dlqJson('replay --yes --topic plain --writer-schema writer.avsc')).toMatchObject({ landed: 1 })
  })

  it("goes through the plugin in spite of schemaOverrides, and of a transform's headers", async () => {
    const lake = await lakeWithLetter()
    lake.restoreSchema()
    const headers = `[{ key: 'flume.avro.schema.literal', value: Buffer.from('${JSON.stringify(REC)}') }]`
    lake.file('name.mjs', `export default ({ value }) => ({ value: value.subarray(5), headers: ${headers} })`)
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 0, failed: 1 })
    expect(await lake.dlqJson('replay --yes --transform name.mjs')).toMatchObject({ landed: 0, failed: 1 })
  })

  it('refuses builtin:trim, which could mend nothing', async () => {
    const lake = await lakeWithLetter()
    expect(await lake.dlq('replay --yes --transform builtin:trim')).toMatchObject({
      status: 2,
      err: expect.stringContaining('builtin:trim cannot cut'),
    })
  })

  it('refuses a transform that returns a schema', async () => {
    const lake = await lakeWithLetter()
    lake.file('parse.mjs', `export default ({ value }) => ({ schema: '"string"', body: value })`)
    expect(await lake.dlq('replay --yes --transform parse.mjs')).toMatchObject({
      status: 1,
      err: expect.stringContaining('with no schema'),
    })
  })

  it('refuses a stored task that names a schema', async () => {
    const lake = await lakeWithLetter()
    const [table] = await (await openLake(lake.config(), { log: lake.log })).tables()
    const parameters = { filter: {}, writerSchema: JSON.stringify(REC) }
    await expect(new Submitter(table.lake).run(table, { kind: replayKind, parameters })).rejects.toThrow(
      /--bypass-parser/,
    )
    expect(await lake.ids()).toEqual([])
  })
})

describe('files for a dataset with a parser plugin', () => {
  it('are refused until the bypass is asked for', async () => {
    const lake = await pluginLake()
    expect(await start(lake, 'ingest a.avro').done).toMatchObject({
      status: 2,
      err: expect.stringMatching(/parseFileRecord.*--bypass-parser/),
    })
    expect(await lake.ids()).toEqual([])
    expect(await start(lake, 'ingest a.avro --bypass-parser').done).toMatchObject({ status: 0 })
    expect(await lake.ids()).toEqual([EMAIL])
  })

  it('go through its parseFileRecord', async () => {
    const lake = await pluginLake()
    lake.useParser({ takesFiles: true })
    expect(await start(lake, 'ingest a.avro').done).toMatchObject({ status: 0 })
    expect(await lake.ids()).toEqual(['hidden 15'])
  })

  it('leave letters that are replayed only through it', async () => {
    const lake = await pluginLake()
    lake.json.datasets[0].schema = lake.file('pinned.avsc', record('rec', ID))
    lake.useParser()
    await start(lake, 'ingest a.avro --bypass-parser').done
    lake.json.datasets[0].unknownFields = 'ignore'
    const { failures } = await lake.dlqJson('replay --yes')
    expect(failures).toMatchObject([{ count: 1, remedy: { advice: expect.stringContaining('parseFileRecord') } }])
    expect(await lake.letters()).toMatchObject([{ cause: { path: 'msg' } }])
    expect((await lake.dlqJson('show')).decoded.fields[0].value).toBe(`"${EMAIL}"`)
    lake.useParser({ takesFiles: true })
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ landed: 1 })
    expect(await lake.ids()).toEqual(['hidden 15'])
  })
})
