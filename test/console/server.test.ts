import { once } from 'node:events'
import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { createProgram } from '../../src/cli/program.ts'
import { sharedReadings } from '../../src/console/readings.ts'
import { onlyPreviews } from '../../src/console/views/parts.ts'
import { systemClock } from '../../src/core/clock.ts'
import { silentLog } from '../../src/core/log.ts'
import { landingRate } from '../../src/operations/health.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { commitPath } from '../../src/table/delta/log-files.ts'
import { Table } from '../../src/table/table.ts'
import { dlqLake, filesUnder } from '../operations/letters/helpers.ts'
import { BAD } from '../sink/helpers.ts'
import { ask, consoleFor, startConsole, textOf } from './helpers.ts'

const LETTER = 'letter?id=events/0/0'
const LETTER_PAGES = [LETTER, 'letters', 'parts/list', 'parts/summary']
const TOKEN = 'a-token:of-some-length'

async function lakeWithLetter(config = {}) {
  const lake = await dlqLake()
  lake.send([{ value: BAD, key: Buffer.from('private') }])
  await lake.catchUp()
  Object.assign(lake.json, config)
  return lake
}

describe('sluice console', () => {
  it('serves letters on loopback, only reads, and stops on a signal', async () => {
    const lake = await lakeWithLetter()
    const files = filesUnder(lake.path(''))
    const { url, child } = await startConsole(lake)
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/)
    for (const page of ['', 'parts/health', ...LETTER_PAGES]) expect((await ask(url + page)).status).toBe(200)
    expect((await ask(url + LETTER)).body).toContain('private')
    expect((await ask(url + LETTER, {}, 'POST')).status).toBe(405)
    expect(filesUnder(lake.path(''))).toEqual(files)
    child.kill('SIGTERM')
    expect(await once(child, 'close')).toEqual([0, null])
  })

  it('explains bad input', async () => {
    const url = await consoleFor(await lakeWithLetter())
    const cases = [
      ['letter?id=events/0/9', 404, 'there is no dead letter events/0/9'],
      ['letter', 400, 'is not a letter'],
      ['parts/list?since=soon', 400, 'Since: must be'],
      ['parts/list?partition=x', 400, 'whole number'],
      ['parts/list?after=x', 400, 'is not a letter'],
      ['parts/list?dataset=other', 400, 'no dataset'],
      ['parts/list?since=1h&until=2h', 400, 'Since: must be earlier than Until,'],
      ['parts/list?mesage=x', 400, 'did you mean &#34;message&#34;?'],
      ['handler.js', 404, 'no such page'],
    ]
    for (const [page, status, words] of cases)
      expect(await ask(url + page)).toMatchObject({ status, body: expect.stringContaining(words) })
  })

  it('keeps to --dataset', async () => {
    const lake = await lakeWithLetter()
    lake.json.datasets.push({ name: 'other', topics: ['other'] })
    const url = await consoleFor(lake, { dataset: 'other' })
    expect((await ask(url + LETTER)).status).toBe(404)
    expect((await ask(`${url + LETTER}&dataset=events`)).status).toBe(400)
  })
})

describe('the overview', () => {
  const healthOf = async (lake, broker = lake.source) => textOf(`${await consoleFor(lake, { broker })}parts/health`)

  async function busyLake() {
    const lake = await dlqLake()
    for (const id of ['a', 'b']) {
      lake.send(lake.good(id))
      await lake.catchUp()
    }
    return lake
  }

  it('shows a stopped daemon as stalled, with no rate', async () => {
    const lake = await busyLake()
    expect(await healthOf(lake)).toMatch(/events ok 1 [\d.,]*[1-9]/)
    lake.send([{ value: lake.good('c')[0], timestamp: Date.now() }])
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 5.5 * 60_000 })
    onTestFinished(() => void vi.useRealTimers())
    vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now())
    onTestFinished(() => void vi.restoreAllMocks())
    expect(await healthOf(lake)).toMatch(/events stalled 1 0 1 · 5 min \d{4}-.*Needs attention stalled events/)
  })

  it('is not ok, and has no rate, without the topic or without Kafka', async () => {
    const lake = await busyLake()
    expect(await healthOf(lake, { partitions: async () => [] })).toMatch(/events waiting 1 – .*TOPIC_MISSING/)
    const down = { partitions: () => Promise.reject(new Error('refused')) }
    expect(await healthOf(lake, down)).toMatch(/Kafka does not answer.*events waiting 1 – /)
  })
})

describe('one dataset’s trouble', () => {
  const commit = (lake, version) => join(lake.path(), commitPath(version))
  it.each([
    ['a damaged commit', (lake) => writeFileSync(commit(lake, 0), '{"metaData":')],
    [
      'a feature that Sluice cannot read',
      async (lake) => {
        const features = ['variantType']
        const protocol = {
          minReaderVersion: 3,
          minWriterVersion: 7,
          readerFeatures: features,
          writerFeatures: features,
        }
        writeFileSync(commit(lake, (await lake.table()).version + 1), `${JSON.stringify({ protocol })}\n`)
      },
    ],
    ['a missing letter file', (lake) => rmSync(filesUnder(lake.statePath('letters/topics'))[0])],
  ])('is named, and blanks no other’s pages: %s', async (_, harm) => {
    const lake = await dlqLake()
    lake.json.datasets.push({ name: 'other', topics: ['other'] })
    lake.source.createTopic('other')[0].append([{ value: BAD }])
    lake.send([BAD])
    await lake.catchUp()
    await harm(lake)
    const url = await consoleFor(lake, { broker: lake.source })
    expect(await textOf(`${url}parts/health`)).toMatch(/events \w+ .*other ok 1 /)
    expect(await textOf(`${url}parts/summary`)).toMatch(/letters of events are left out: .* 1 MISSING_SCHEMA other/)
    for (const filter of ['', 'message=JSON', 'topic=other'])
      expect(await textOf(`${url}parts/list?${filter}`)).toMatch(/1–1 of 1 .*other\/0\/0/)
    expect(await textOf(`${url}letter?id=other/0/0`)).toContain('JSON text')
    expect((await ask(`${url}letter?id=events/0/0`)).status).toBe(500)
  })
})

it('counts and pages through the letters of several files and tables, forth and back', async () => {
  const lake = await dlqLake({ partitions: 2, dataset: { batch: { maxEvents: 40 } } })
  lake.json.datasets.push({ name: 'other', topics: ['other'] })
  const events = (count) => Array.from({ length: count }, (_, at) => ({ value: at % 4 ? BAD : Buffer.from('?') }))
  lake.source.createTopic('other')[0].append(events(90))
  for (const partition of [0, 1]) lake.send(events(100), partition)
  await lake.catchUp()
  const url = await consoleFor(lake)
  for (const filter of ['message=JSON', 'contains=secret']) {
    let query = filter
    const turn = async (name) => {
      const { body } = await ask(`${url}parts/list?${query}`)
      query = new RegExp(`\\?([^"]*)#list">${name}`).exec(body)?.[1].replaceAll('&#38;', '&')
      return [/\d+–\d+ of \d+/.exec(body)[0], /<code>(\w+\/\d\/\d+)/.exec(body)[1]]
    }
    const pages = [
      ['1–50 of 217', 'events/0/1'],
      ['51–100 of 217', 'events/0/67'],
      ['101–150 of 217', 'events/1/34'],
      ['151–200 of 217', 'other/0/1'],
      ['201–217 of 217', 'other/0/67'],
    ]
    for (const page of pages.slice(0, -1)) expect(await turn('Next')).toEqual(page)
    for (const page of pages.toReversed()) expect(await turn('Previous')).toEqual(page)
    expect(query).toBeUndefined()
  }
})

it('shows the failing byte of a large letter, and a hundred of its headers', async () => {
  const lake = await dlqLake()
  const value = Buffer.concat([lake.write({ id: 'x'.repeat(5_000_000), msg: null }), Buffer.from('!')])
  const headers = Array.from({ length: 300 }, (_, at) => ({ key: `h${at}`, value: null }))
  lake.send([{ value, headers, key: Buffer.from('large') }])
  await lake.catchUp()
  const url = await consoleFor(lake)
  const { body } = await ask(url + LETTER)
  expect(body).toMatch(/5,000,011 bytes, failing at byte 5000010.*<mark>21<.*There are 300 headers/s)
  expect(body.length).toBeLessThan(50_000)
  expect(await textOf(`${url}parts/list?key=%22large%22`)).toMatch(/1–1 of 1 .*large/)
})

it('knows every command that only previews', () => {
  const linesOf = (command, line) => [
    ...(command.commands.length > 0 ? [] : [[line, command.options.find(({ long }) => long === '--yes')]]),
    ...command.commands.flatMap((each) => linesOf(each, `${line} ${each.name()}`)),
  ]
  for (const [line, yes] of linesOf(createProgram(), 'sluice')) {
    expect(onlyPreviews(`${line} --dataset 'a --yes b'`), line).toBe(!!yes?.description.includes('without this'))
    expect(onlyPreviews(`${line} --yes -c a.json`)).toBe(false)
  }
})

it('answers with the last figures, and their true time, while a reading hangs', async () => {
  vi.useFakeTimers()
  onTestFinished(() => void vi.useRealTimers())
  const answers = [Promise.resolve('first'), new Promise(() => {}), Promise.resolve('third')]
  const read = sharedReadings(() => answers.shift())
  const first = await read()
  await vi.advanceTimersByTimeAsync(5000)
  const second = read()
  await vi.advanceTimersByTimeAsync(120_000)
  expect(await second).toEqual(first)
  expect(await read()).toMatchObject({ value: 'third', takenAt: first.takenAt + 125_000 })
})

describe('access', () => {
  it('on loopback needs a Host header that names loopback', async () => {
    const url = await consoleFor(await lakeWithLetter())
    for (const host of ['localhost:9000', 'LOCALHOST', '[::1]:80', '127.0.0.1'])
      expect((await ask(url + LETTER, { host })).status).toBe(200)
    for (const host of ['example.test', '127.0.0.1.example.test', 'localhost.example.test', 'example.test@localhost'])
      expect((await ask(url + LETTER, { host })).status).toBe(403)
  })

  it('on another address, without a token, shows datasets and no letters', async () => {
    const url = await consoleFor(await lakeWithLetter({ http: { host: '0.0.0.0' } }))
    expect((await ask(url)).body).toContain('http.token')
    expect(await ask(`${url}parts/health`)).toMatchObject({ status: 200, body: expect.stringContaining('events') })
    expect((await ask(`${url}parts/health`, { host: 'example.test' })).status).toBe(403)
    for (const page of LETTER_PAGES)
      expect(await ask(url + page)).toMatchObject({ status: 403, body: expect.not.stringContaining('private') })
  })

  it('with a token takes that token alone, under any name', async () => {
    const url = await consoleFor(await lakeWithLetter({ http: { host: '0.0.0.0', token: TOKEN } }))
    const basic = (password) => `Basic ${btoa(`anyone:${password}`)}`
    for (const authorization of ['', 'Bearer', `Bearer ${TOKEN}x`, basic(''), basic('wrong')])
      for (const page of ['parts/health', ...LETTER_PAGES])
        expect((await ask(url + page, { authorization })).status).toBe(401)
    for (const authorization of [`Bearer ${TOKEN}`, basic(TOKEN)])
      expect((await ask(url + LETTER, { authorization, host: 'example.test' })).body).toContain('private')
  })
})

describe('the landing rate', () => {
  it.each([
    ['is steady between commits', [0, 30, 60], 80, 100],
    ['falls once commits stop', [0, 30, 60], 150, 50],
    ['is 0 once commits are overdue', [0, 30, 60], 160, 0],
    ['is 0 after a long silence', [0, 30, 60], 3600, 0],
    ['is unknown from one commit', [0], 10, null],
  ])('%s', async (_, seconds, now, rate) => {
    const store = new MemoryStore()
    for (const [version, second] of seconds.entries()) {
      const txn = { appId: 'sluice/source/events/0/0/id/events', version: 100 * second }
      const lines = [{ commitInfo: { timestamp: 1000 * second } }, { txn }].map((action) => JSON.stringify(action))
      await store.put(commitPath(version), [Buffer.from(lines.join('\n'))])
    }
    const table = new Table(store, { clock: systemClock, log: silentLog })
    expect(await landingRate(table, seconds.length - 1, 1000 * now)).toBe(rate)
  })
})
