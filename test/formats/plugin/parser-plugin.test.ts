import { setImmediate } from 'node:timers/promises'
import { describe, expect, it } from 'vitest'
import { MAX_HEADERS, sliceOf } from '../../../src/core/slice.ts'
import { pluginSchemas } from '../../../src/formats/framing.ts'
import { ParserPlugin } from '../../../src/formats/plugin/parser-plugin.ts'
import { PluginFraming } from '../../../src/formats/plugin/plugin-framing.ts'
import { SchemaCache } from '../../../src/formats/schema-cache.ts'
import { recLake } from '../../sink/helpers.ts'

/** An event is the name of a record and four digits, which are its id. */
const parser = (parse: string) => `
const schemaOf = (name) => ({ type: 'record', name, fields: [{ name: 'id', type: 'string' }] })
const [buffer, value, schema] = [Buffer.alloc(6), {}, schemaOf('')]
const nameOf = (event) => event.value.toString('latin1', 0, 1)
const inBuffer = (event) => {
  buffer[0] = 10
  event.value.copy(buffer, 1)
  return { schema: schemaOf(nameOf(event)), body: buffer.subarray(0) }
}
const inObjects = (event) => {
  value.id = event.value.toString()
  schema.name = nameOf(event)
  return { schema, value }
}
let next
const tick = () => (next ??= new Promise((resolve) => setImmediate(() => resolve((next = undefined)))))
export default () => ({ parse: ${parse} })`

describe('a parser that reuses what it returns', () => {
  it.each([
    ['a buffer', 'inBuffer'],
    ['a value and a schema', 'inObjects'],
    ['a buffer that it fills after waiting', 'async (event) => (await tick(), inBuffer(event))'],
    ['a buffer that it fills before waiting', 'async (event) => { const r = inBuffer(event); await tick(); return r }'],
    [
      'a value, at times after waiting',
      '(event) => event.offset % 2n ? inObjects(event) : tick().then(() => inObjects(event))',
    ],
    ['a buffer, in a thenable', '(event) => ({ then(resolve) { tick().then(() => resolve(inBuffer(event))) } })'],
  ])("lands each event's own values from %s", async (_, parse) => {
    const lake = await recLake({ dataset: { name: 'by/{record}' }, partitions: 4 })
    lake.json.datasets[0].parser = { module: lake.file('parser.mjs', parser(parse)) }
    const ids = Array.from({ length: 48 }, (_, n) => `${'abc'[n % 3]}${1000 + n}`)
    for (const [n, id] of ids.entries()) lake.send([Buffer.from(id)], n % 4)
    await lake.catchUp()
    for (const name of 'abc') expect(await lake.ids(`by/${name}`)).toEqual(ids.filter(([first]) => first === name))
  })
})

const sliceWith = (text: string, partition = 0, headers = []) =>
  sliceOf('t', partition, [{ offset: 0n, timestamp: null, key: null, value: Buffer.from(text), headers }], 1)

const schemas = pluginSchemas(new SchemaCache())
const ask = async (plugin: ParserPlugin, text: string) =>
  Buffer.from((await plugin.parse(sliceWith(text), 0, 0, schemas)).body).toString()

/** Answers from one buffer, and with events that start with "w" waits until it is woken. */
function sleepyParser(options = {}) {
  const buffer = Buffer.alloc(2)
  const calls = []
  let wake = () => {}
  const woken = new Promise<void>((resolve) => {
    wake = resolve
  })
  async function parse({ value }) {
    calls.push(String(value))
    if (value.includes('w')) await woken
    value.copy(buffer)
    return { schema: 'string', body: buffer }
  }
  return { plugin: new ParserPlugin({ parse, ...options }), calls, wake }
}

it('lets other events overtake a call that hangs, and trusts no answers that come together', async () => {
  const { plugin, calls, wake } = sleepyParser()
  const waiting = [ask(plugin, 'w1'), ask(plugin, 'w2')]
  expect(await ask(plugin, 'ok')).toBe('ok')
  expect(calls).toEqual(['w1', 'w2', 'ok'])
  wake()
  expect(await Promise.all(waiting)).toEqual(['w1', 'w2'])
})

it('calls a parser that says it is concurrent for several events at once', () => {
  const { plugin, calls } = sleepyParser({ isConcurrent: true })
  void [ask(plugin, 'w1'), ask(plugin, 'w2')]
  expect(calls).toEqual(['w1', 'w2'])
})

/** Gives the most calls that were under way at once, after many events. */
async function overlapOf(resultOf) {
  let [running, most] = [0, 0]
  async function parse({ value }) {
    most = Math.max(most, ++running)
    await setImmediate()
    running--
    return resultOf(value)
  }
  const plugin = new ParserPlugin({ parse })
  for (let n = 0; n < 120; n++) await ask(plugin, String(1000 + n))
  const texts = ['last', 'few.', 'ones']
  expect(await Promise.all(texts.map((text) => ask(plugin, text)))).toEqual(texts)
  return most
}

const FIXED = { type: 'fixed', name: 'f', size: 4 }

it('lets calls overlap once their results have shared nothing', async () => {
  expect(await overlapOf((value) => ({ schema: FIXED, body: Buffer.from(value) }))).toBe(3)
})

it('never lets calls overlap that reuse a buffer, however deep in the value', async () => {
  const buffer = Buffer.alloc(4)
  const schema = { type: 'record', name: 'r', fields: [{ name: 'f', type: FIXED }] }
  expect(await overlapOf((value) => ({ schema: FIXED, body: buffer.fill(value) }))).toBe(1)
  expect(await overlapOf((value) => ({ schema, value: { f: buffer.fill(value) } }))).toBe(1)
})

it('gives the right values if a parser begins to reuse a buffer only when its calls overlap', async () => {
  const buffer = Buffer.alloc(4)
  let woken: Promise<void>
  const parse = async ({ value }) => {
    if (value.includes('1')) return { schema: FIXED, body: value }
    woken ??= setImmediate()
    await woken
    return { schema: FIXED, body: buffer.fill(value) }
  }
  const plugin = new ParserPlugin({ parse })
  for (let n = 0; n < 120; n++) await ask(plugin, String(1000 + n))
  expect(await Promise.all(['aaaa', 'bbbb'].map((text) => ask(plugin, text)))).toEqual(['aaaa', 'bbbb'])
})

it('asks once for an event that comes back in another slice', async () => {
  const { plugin, calls } = sleepyParser()
  const framing = new PluginFraming(pluginSchemas(new SchemaCache()), plugin)
  await Promise.all([0, 1].map((partition) => framing.locate(sliceWith(`a${partition}`, partition), 0, 0).done))
  expect(framing.locate(sliceWith('a0'), 0, 0)).toMatchObject({ type: { description: 'string' } })
  expect([String(framing.frame.bytes), calls]).toEqual(['a0', ['a0', 'a1']])
})

it('shows a parser no event with only a part of its headers', () => {
  const { plugin, calls } = sleepyParser()
  const slice = sliceWith('ok', 0, Array(MAX_HEADERS + 1).fill({ key: '', value: null }))
  expect(new PluginFraming(pluginSchemas(new SchemaCache()), plugin).locate(slice, 0, 0).cause.kind).toBe(
    'too-many-headers',
  )
  expect(calls).toEqual([])
})

it.each([
  [null, 'null'],
  [undefined, 'undefined'],
  [Object.create(null), 'a value that has no text was thrown'],
  [new RangeError('no key'), 'no key'],
])('reports the %o that a parser throws as its outage', async (thrown, text) => {
  const fail = () => {
    throw thrown
  }
  // biome-ignore lint/suspicious/noThenProperty: a thenable is the point
  for (const parse of [fail, async () => fail(), () => ({ then: fail })])
    await expect(ask(new ParserPlugin({ parse }, 'the parser plugin p.mjs'), 'x')).rejects.toMatchObject({
      code: 'SCHEMA_UNAVAILABLE',
      message: `the parser plugin p.mjs failed: ${text}`,
    })
})
