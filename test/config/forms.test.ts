// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the config's own syntax for variables
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { loadConfig } from '../../src/config/load.ts'
import { BLOCKS } from '../docs/pages.ts'
import { sluice } from '../docs/project.ts'
import { folderWith } from '../support/folder-with.ts'

const minimal = { store: { url: '/lake' }, datasets: [{ name: 'orders', topics: ['orders'] }] }
const MINIMAL_YAML = 'store:\n  url: /lake\ndatasets:\n  - name: orders\n    topics: [orders]\n'

const load = (name, text, env = {}, files = {}) => loadConfig(join(folderWith({ ...files, [name]: text }), name), env)
const loadJson = (keys, env = {}, files = {}) => load('c.json', JSON.stringify({ ...minimal, ...keys }), env, files)
const refusalOf = (loading) => loading.then(() => 'accepted').catch(({ name, message }) => `${name} ${message}`)

it('takes comments and trailing commas in JSON', async () => {
  const text = `// the lake\n{ "store": { "url": "/lake", }, /* all */ "datasets": [{ "name": "orders", "topics": ["orders",] },], }`
  expect(await load('sluice.json', text)).toEqual(await loadJson({}))
})

describe('YAML', () => {
  it.each([
    ['sluice.yaml', MINIMAL_YAML],
    ['mac.yaml', `# note\n${MINIMAL_YAML}`.replaceAll('\n', '\r')],
    ['SLUICE.YML', `\ufeff---\r\n# note\r\n${MINIMAL_YAML.replaceAll('\n', '\r\n')}`],
  ])('reads %s as the same JSON', async (name, text) => expect(await load(name, text)).toEqual(await loadJson({})))

  it('merges anchors, and takes dates, ids and "no" as they are written', async () => {
    const first = '&first { name: no, startFrom: 2026-03-01, schemaOverrides: { 7: /a.avsc } }'
    const { datasets } = await load('c.yaml', `store: { url: x }\ndatasets:\n- ${first}\n- <<: *first\n  name: b`)
    const shared = { startFrom: Date.UTC(2026, 2, 1), schemaOverrides: { 7: '/a.avsc' } }
    expect(datasets).toMatchObject([
      { name: 'no', ...shared },
      { name: 'b', ...shared },
    ])
  })

  it("reads the manual's example", async () => {
    const [{ code }] = BLOCKS.filter(({ language, code }) => language === 'yaml' && code.includes('${file:'))
    const config = await load('c.yaml', code, {}, { 'secrets/kafka': '1234\n' })
    expect(config).toMatchObject({ kafka: { brokers: ['localhost:9092'], sasl: { password: '1234' } }, workers: 2 })
  })

  it.each([
    ['', 'line 1, column 1: not valid YAML (the file is empty)'],
    ['a: 1\na: 2', 'line 2, column 1: not valid YAML (this key is given twice)'],
    ['a:\n\tb: 1', 'line 2, column 1: not valid YAML (indent with spaces'],
    ['a: 1\n---\nb: 2', 'line 2, column 1: not valid YAML (a second document'],
    ['name: {topic}', 'line 1, column 8: not valid YAML (a key without a value; put text'],
    ['a: &x [*x]', 'line 1, column 8: not valid YAML (an alias inside'],
    ['a:\u00a01\nb: 2', 'line 1, column 1: not valid YAML (this line has a no-break space'],
    ['<<: 1', 'not valid YAML'],
    ['['.repeat(20_000), 'not valid YAML'],
    [
      `${MINIMAL_YAML}schemaRegistry: { url: "http://r", password: 007 }`,
      'password: must be a string; put it in quotes',
    ],
  ])('explains a mistake %#', async (text, expected) => {
    const refusal = await refusalOf(load('c.yaml', text))
    expect(refusal).toMatch(/^ConfigError .*c\.yaml: /)
    expect(refusal).toContain(expected)
  })

  const SECRETS = [
    '*hunter2',
    '!hunter2 x',
    '@hunter2',
    '|hunter2',
    '"\\hunter2"',
    '"hunter2',
    'hunter2: x',
    '{hunter2}',
  ]
  it.each(SECRETS)('names the line of the unquoted password %s, and does not show it', async (secret) => {
    const refusal = await refusalOf(load('c.yaml', `schemaRegistry:\n  password: ${secret}`))
    expect(refusal).toMatch(/^ConfigError .*line 2, column/)
    expect(refusal).not.toContain('unter2')
  })
})

describe('variables', () => {
  it.each([
    ['${A:-x}', { A: 'a' }, 'a'],
    ['${A:-x}', { A: '' }, 'x'],
    ['<${A:-}>', {}, '<>'],
    ['${A:-http://h:1/{topic}}/${A:-y}', {}, 'http://h:1/{topic}/y'],
    ['${A:-${B}}', { B: '${A}' }, '${A}'],
    ['${A:-${file:absent}}', { A: 'a' }, 'a'],
    ['${constructor:-x}', {}, 'x'],
    ['${file:secret}', {}, ' p$&${A} '],
    ['${file:${A}}', { A: 'secret' }, ' p$&${A} '],
    ['$${file:secret}', {}, '${file:secret}'],
    ['${A}', { A: '123' }, '123'],
  ])('fills %s with %j', async (password, env, expected) => {
    const schemaRegistry = { url: 'http://r', username: 'me', password }
    const config = await loadJson({ schemaRegistry }, env, { secret: '\ufeff p$&${A} \r\n' })
    expect(config.schemaRegistry.password).toBe(expected)
  })

  it('gives numbers and booleans to the keys that take them, at any depth', async () => {
    const keys = {
      kafka: { brokers: 'k:1', ssl: '${ON}', groupId: '${N}' },
      workers: '${N}',
      http: { port: '${file:port}' },
      fairness: { levels: 2, weights: ['${N}', 1] },
      retry: { backoff: { type: 'exponential', jitter: '${J:-0.5}' } },
      defaults: { headers: '${ON}', batch: { maxEvents: '${N}000' }, maintenance: { vacuum: '${V:-false}' } },
    }
    expect(await loadJson(keys, { ON: 'true', N: '3' }, { port: '9090\n' })).toMatchObject({
      kafka: { ssl: true, groupId: '3' },
      workers: 3,
      http: { port: 9090 },
      fairness: { weights: [3, 1] },
      retry: { backoff: { jitter: 0.5 } },
      datasets: [{ headers: true, batch: { maxEvents: 3000 }, maintenance: { vacuum: false } }],
    })
  })

  it.each([
    ['${N}', { N: 'hunter2' }, /workers: must be a number$/],
    ['${N}', { N: '' }, /workers: must be a number$/],
    ['${N}', { N: '0' }, /workers: must be at least 1$/],
    ['3', {}, /workers: must be a number$/],
    ['${file:absent}', {}, /json: workers: cannot read \S+absent: there is no such file$/],
    ['${file:${DIR}/n}', {}, /json: workers: the environment variable DIR is not set$/],
    ['${N:hunter2}', {}, /json: workers: a variable is written [^\n]+$/],
  ])('refuses %s with %j', async (workers, env, expected) => {
    const refusal = await refusalOf(loadJson({ workers }, env))
    expect(refusal).toMatch(expected)
    expect(refusal).not.toContain('hunter2')
  })
})

describe('the command', () => {
  it('writes sluice.yaml, finds it, and does not choose between two configs', async () => {
    const folder = folderWith()
    expect(await sluice(['init', '--no-kafka', '-c', 'sluice.yaml'], folder)).toMatchObject({ status: 0 })
    expect(readFileSync(join(folder, 'sluice.yaml'), 'utf8')).toMatch(/^store:\n/)
    expect(await sluice(['dlq', 'list'], folder)).toMatchObject({ status: 0 })
    await sluice(['init', '--no-kafka', '-c', 'sluice.json'], folder)
    const stderr = expect.stringContaining('sluice.json and sluice.yaml')
    expect(await sluice(['dlq', 'list'], folder)).toMatchObject({ status: 2, stderr })
  })

  it('refuses a second -c', async () => {
    const result = await sluice(['-c', 'a.json', 'status', '--config', 'b.json'], folderWith())
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('given twice, first as a.json') })
  })
})
