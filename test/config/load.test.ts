// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
// biome-ignore-all lint/suspicious/noThenProperty: a config key
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { configJsonSchema } from '../../scripts/config-reference.mjs'
import { loadConfig, parseConfig, requireSection } from '../../src/config/load.ts'
import { readsTopic } from '../../src/config/routing.ts'
import { ConfigError } from '../../src/core/errors.ts'
import { folderWith } from '../support/folder-with.ts'

const orders = { name: 'orders', topics: ['orders'] }
const minimal = { store: { url: './lake' }, datasets: [orders] }
const parse = (changes, env = {}) => parseConfig({ ...minimal, ...changes }, '/etc/sluice', env)
const dataset = (keys) => ({ datasets: [{ ...orders, ...keys }] })
const load = (content) => loadConfig(join(folderWith({ 'sluice.json': content }), 'sluice.json'), {})

function refusal(changes, env) {
  try {
    parse(changes, env)
  } catch (error) {
    expect(error).toBeInstanceOf(ConfigError)
    return error.message
  }
  return 'accepted'
}

describe('a valid config', () => {
  it('gets every default', () => {
    expect(parse({ kafka: { brokers: ['k:9092'] }, schemaRegistry: { url: 'http://r' } })).toEqual({
      kafka: {
        brokers: ['k:9092'],
        groupId: 'sluice',
        clientId: 'sluice',
        sessionTimeout: 30_000,
        topicRefresh: 60_000,
      },
      schemaRegistry: { url: ['http://r'], flavor: 'confluent', notFoundGrace: 30_000 },
      schemas: { files: [], allowedUrls: [] },
      store: { url: '/etc/sluice/lake' },
      workers: 1,
      bufferMemory: 256 << 20,
      fairness: { levels: 4, scheduler: { type: 'decay' }, multiplexer: { type: 'weighted' } },
      shutdownTimeout: 25_000,
      http: { host: '127.0.0.1' },
      log: { level: 'info' },
      datasets: [
        {
          name: 'orders',
          topics: [{ name: 'orders' }],
          exclude: [],
          startFrom: 'earliest',
          unknownFields: 'fail',
          typeConflicts: 'fail',
          parser: { type: 'avro' },
          schemaOverrides: {},
          format: 'delta',
          key: 'bytes',
          headers: false,
          addedPrefix: '_',
          tombstones: 'row',
          partitionBy: [],
          batch: { maxAge: 30_000, maxBytes: 256 * 2 ** 20 },
          compression: 'snappy',
          failurePolicy: { type: 'save' },
          deadLetters: {},
          maintenance: {
            compact: { every: 3_600_000, targetSize: 128 * 2 ** 20 },
            vacuum: { every: 86_400_000, retention: 7 * 86_400_000, logRetention: 30 * 86_400_000 },
            widen: { maxBytes: 100 * 2 ** 30 },
          },
        },
      ],
    })
  })

  it('merges defaults under each dataset', () => {
    const defaults = {
      key: 'string',
      batch: { maxAge: '1.5s', maxBytes: '1MiB' },
      failurePolicy: { type: 'retry', attempts: 2 },
    }
    const [merged] = parse({
      defaults,
      ...dataset({ batch: { maxBytes: '2 KiB' }, failurePolicy: { type: 'save' } }),
    }).datasets
    expect(merged).toMatchObject({ key: 'string', batch: { maxAge: 1500, maxBytes: 2048 } })
    expect(merged.failurePolicy).toEqual({ type: 'save' })
  })

  const plugin = (module, options = {}) => ({ type: 'plugin', module, options })
  it.each([
    ['schema', '../o.avsc', '/etc/o.avsc'],
    ['schemaOverrides', { 7: 'o.avsc' }, { 7: '/etc/sluice/o.avsc' }],
    ['deadLetters', { url: 'file:///a%20b' }, { url: '/a b' }],
    ['startFrom', '2026-03-01T10:00+01:00', Date.UTC(2026, 2, 1, 9)],
    ['startFrom', '2026-03-01 10:00:00+01', Date.UTC(2026, 2, 1, 9)],
    ['startFrom', '2026-03-01 10:00:00.5 -0530', Date.UTC(2026, 2, 1, 15, 30, 0, 500)],
    ['startFrom', '2026-03-01', Date.UTC(2026, 2, 1)],
    ['parser', 'parse.mjs', plugin('/etc/sluice/parse.mjs')],
    ['parser', { type: 'avro', writerSchema: 'w.avsc' }, { type: 'avro', writerSchema: '/etc/sluice/w.avsc' }],
    ['failurePolicy', { module: './p.mjs', options: { a: 1 } }, plugin('/etc/sluice/p.mjs', { a: 1 })],
    [
      'failurePolicy',
      { type: 'retry', attempts: 3, then: 'save' },
      { type: 'retry', attempts: 3, then: { type: 'save' } },
    ],
    [
      'partitionBy',
      [{ type: 'day' }, { type: 'identity', source: 'a.b' }, { type: 'hash', source: '_key', buckets: 4 }],
      [
        { type: 'day', source: '_timestamp', name: 'day', timeZone: 'UTC' },
        { type: 'identity', source: 'a.b', name: 'a_b_copy' },
        { type: 'hash', source: '_key', name: 'key_hash', buckets: 4 },
      ],
    ],
  ])('normalises %s %j', (key, given, expected) => {
    expect(parse(dataset({ [key]: given })).datasets[0][key]).toEqual(expected)
  })

  it('matches whole topic names', () => {
    const [routed] = parse({ datasets: [{ name: '{topic}', topicPattern: 'a|b.*', exclude: ['b2'] }] }).datasets
    expect(['a', 'ax', 'xb', 'b1', 'b2', 'b22'].filter((topic) => readsTopic(routed, topic))).toEqual([
      'a',
      'b1',
      'b22',
    ])
  })

  it('fills variables once, and takes their values as text', () => {
    const schemaRegistry = { url: 'http://r', username: '$${USER}', password: '${SECRET}' }
    const config = parse(
      { kafka: { brokers: '${BROKERS}' }, schemaRegistry },
      { BROKERS: 'a:1, b:2', SECRET: '"$&${X}' },
    )
    expect(config.kafka.brokers).toEqual(['a:1', 'b:2'])
    expect(config.schemaRegistry).toMatchObject({ username: '${USER}', password: '"$&${X}' })
  })

  it('needs a section, or topics, only for commands that use them', () => {
    const config = parse({ datasets: [{ name: 'files' }] })
    expect(requireSection(config, 'store')).toBe(config.store)
    expect(() => requireSection(config, 'kafka')).toThrow(/^kafka: /)
  })
})

describe('a wrong config', () => {
  it.each([
    [{ batch: { maxAg: '1s' } }, 'batch.maxAg: unknown key; did you mean "maxAge"?'],
    [{ batch: { maxAge: 30 } }, 'batch.maxAge: must be a duration'],
    [{ batch: { maxAge: '0s' } }, 'batch.maxAge: must be a duration above zero'],
    [{ batch: { maxBytes: '1 parsec' } }, 'batch.maxBytes: must be a size'],
    [{ batch: { maxEvents: 1.5 } }, 'batch.maxEvents: must be a whole number'],
    [{ compression: 'snapy' }, 'compression: is not a known value; did you mean "snappy"?'],
    [
      { failurePolicy: 'dlq' },
      "failurePolicy: is not built in; expected one of: save, retry, discard; or a module's path, as in ./mine.mjs",
    ],
    [{ failurePolicy: 'svae' }, 'failurePolicy: is not built in; did you mean "save"?'],
    [{ failurePolicy: 5 }, 'failurePolicy: must be a string or an object'],
    [{ failurePolicy: { type: 'retyr' } }, 'failurePolicy.type: is not a known type; did you mean "retry"?'],
    [{ failurePolicy: { type: 'retry', attempts: 0 } }, 'failurePolicy.attempts: must be at least 1'],
    [{ failurePolicy: { type: 'retry', then: 'retry' } }, 'failurePolicy.then: '],
    [{ failurePolicy: { module: 'p.mjs', option: {} } }, 'failurePolicy.option: unknown key; did you mean "options"?'],
    [{ failurePolicy: { module: 5 } }, 'failurePolicy.module: must be a string'],
    [{ parser: 'Avro' }, 'parser: is not built in; did you mean "avro"?'],
    [{ retry: { rules: [{ code: 'STORE_FAILED' }] } }, 'retry.rules[0].attempts: is required'],
    [
      { retry: { rules: [{ code: 'STORE_FAILD', attempts: 1 }] } },
      'retry.rules[0].code: is not a known value; did you mean "STORE_FAILED"?',
    ],
    [{ retry: { backoff: { type: 'periodic', interval: 5 } } }, 'retry.backoff.interval: must be a duration'],
    [{ startFrom: '2026-03-01T10:00:00' }, 'startFrom: must be "earliest"'],
    [{ startFrom: '2026-02-30' }, 'startFrom: must be "earliest"'],
    [{ schemaOverrides: { seven: 'a.avsc' } }, 'schemaOverrides.seven: must be a schema id'],
    [{ topics: 'orders' }, 'topics: must be a list'],
    [{ topics: ['orders.*'] }, 'topics[0]: must be a Kafka topic name'],
    [{ topics: ['a', { name: 'a' }] }, 'topics[1]: "a" is listed twice'],
    [{ topicPattern: 'o.*' }, 'topicPattern: cannot be used together with topics'],
    [{ topicPattern: 'a)(b', topics: undefined }, 'topicPattern: must be a regular expression'],
    [{ name: undefined }, 'name: is required'],
    ...['../up', '/abs', 'a/../b', 'a\\b', '_delta_log', '{table}'].map((name) => [{ name }, 'name: must be a folder']),
    [{ partitionBy: [{ type: 'day', timeZone: 'Mars/Base' }] }, 'partitionBy[0].timeZone: must be an IANA time zone'],
    [{ partitionBy: [{ type: 'hash', source: 'id' }] }, 'partitionBy[0].buckets: is required'],
    [{ partitionBy: [{ type: 'day', name: '_d' }] }, 'partitionBy[0].name: must start with a letter'],
    [{ partitionBy: [{ type: 'day' }, { type: 'hour', name: 'DAY' }] }, 'partitionBy[1].name: "DAY" is already'],
    [{ partitionBy: [{ type: 'identity', source: 'id', name: 'id' }] }, 'partitionBy[0].name: "id" is already'],
  ])('names the key in %j', (keys, expected) => {
    const wanted = `datasets[0].${expected}`
    expect(refusal(dataset(keys)).slice(0, wanted.length)).toBe(wanted)
  })

  it.each([
    [{ name: 'Orders', topics: ['b'] }, 'name: "Orders" would share a folder with datasets[0]'],
    [{ name: 'orders/{topic}', topicPattern: 'b' }, 'name: "orders/{topic}" would share a folder'],
  ])('refuses %j beside another dataset', (other, expected) => {
    expect(refusal({ datasets: [orders, other] })).toContain(`datasets[1].${expected}`)
  })

  it('refuses a name that a routed dataset would also make', () => {
    const named = { name: 'orders', topics: ['legacy'] }
    expect(refusal({ datasets: [named, { name: '{topic}', topicPattern: 'o.*' }] })).toContain('share a folder')
    expect(refusal({ datasets: [named, { name: '{topic}', topicPattern: 'p.*' }] })).toBe('accepted')
  })

  it('lists every problem at once, and each once', () => {
    const message = refusal({
      kafak: {},
      logs: {},
      kafka: { brokers: ['${BROKER}'] },
      defaults: { batch: { maxAge: 'soon' } },
      datasets: [orders, { name: 'b', topics: ['orders'], headers: 'yes' }, { name: 'c' }],
    })
    expect(
      message
        .split('\n')
        .slice(1)
        .map((line) => line.trim().split(':')[0])
        .sort(),
    ).toEqual([
      'datasets[1].headers',
      'datasets[2].topics',
      'defaults.batch.maxAge',
      'kafak',
      'kafka.brokers[0]',
      'logs',
    ])
    expect(message).toContain('the environment variable BROKER is not set')
    expect(message).toContain('logs: unknown key; did you mean "log"?')
  })

  it('never quotes a secret', async () => {
    const messages = [
      refusal({ schemaRegistry: { url: 'htp://me:hunter2@r', pasword: 'hunter2', token: 'hunter2 x' } }),
      refusal({ store: { url: 's3://me:hunter2@bucket' }, kafka: { brokers: ['me:hunter2@k:1'] } }),
      await load('{"schemaRegistry": {"password": hunter2}}').catch((error) => error.message),
    ]
    for (const message of messages) expect(message).toMatch(/problems|not valid JSON/)
    expect(messages.join()).not.toContain('hunter2')
  })
})

describe('a config file', () => {
  it('reads the same when saved with a byte order mark and CRLF', async () => {
    const text = JSON.stringify(minimal, null, 2)
    const folder = folderWith({ clean: text, windows: `\ufeff${text.replaceAll('\n', '\r\n')}` })
    const config = await loadConfig(join(folder, 'windows'))
    expect(config).toEqual(await loadConfig(join(folder, 'clean')))
    expect(config.store.url).toBe(join(folder, 'lake'))
  })

  it.each([
    ['{\r\n  "a": 1\r\n  "b": 2\r\n}', 'line 3, column 3: not valid JSON (comma expected)'],
    ['{"a": [1,,]}', 'line 1, column 10: not valid JSON (value expected)'],
    ['{"workers": ${N}}', 'line 1, column 13: not valid JSON (put the variable in quotes'],
    ['', 'line 1, column 1: not valid JSON (the file is empty)'],
    ['{"store": {"url": "a",\n "url": "a"}}', 'line 2, column 2: store.url is given twice'],
    ['[]', 'the config: must be an object'],
    ['['.repeat(100_000), 'nested more than 64 deep'],
    [Buffer.from('\ufeff{}', 'utf16le'), 'save it as UTF-8'],
  ])('explains unreadable content %#', async (content, expected) => {
    await expect(load(content)).rejects.toMatchObject({
      name: 'ConfigError',
      message: expect.stringContaining(expected),
    })
  })

  it('takes a dataset name whose letters have combining marks', () => {
    expect(parse({ datasets: [{ ...orders, name: 'आदेश' }] }).datasets[0].name).toBe('आदेश')
  })

  it('ships a valid example', async () => {
    expect((await loadConfig('config.example.json', {})).datasets[0].name).toBe('orders')
  })
})

describe('the JSON Schema', () => {
  it('is current; "npm run config-schema" writes it', () => {
    expect(JSON.parse(readFileSync('schemas/config.schema.json', 'utf8'))).toEqual(JSON.parse(configJsonSchema()))
  })

  it('describes every key', () => {
    const keys = []
    JSON.parse(configJsonSchema(), (name, value) => {
      if (name === 'properties') keys.push(...Object.entries(value))
      return value
    })
    expect(keys.map(([key]) => key)).toContain('maxAge')
    expect(keys.filter(([, schema]) => !schema.description).map(([key]) => key)).toEqual([])
  })
})

it.each([' ./lake', './lake ', './lake\n', 's3://bucket/lake '])('refuses the stray white space in %j', (url) => {
  expect(refusal({ store: { url } })).toMatch(/^store\.url: starts or ends with white space/)
  expect(refusal(dataset({ deadLetters: { url } }))).toMatch(/deadLetters\.url: starts or ends with white space/)
  expect(refusal(dataset({ schema: url }))).toMatch(/schema: starts or ends with white space/)
  expect(refusal({ kafka: { brokers: 'b:1', groupId: url } })).toMatch(
    /^kafka\.groupId: starts or ends with white space/,
  )
  expect(refusal({ store: { url: './my lake' } })).toBe('accepted')
})

it('does not take ~ for the name of a folder', () => {
  expect(refusal({ store: { url: '~/lake' } })).toMatch(/^store\.url: starts with ~/)
})
