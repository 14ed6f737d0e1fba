import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { exportLetters, LetterCache, listLetters, showLetter, summarizeLetters } from '../../../src/index.ts'
import { proto3, protoWriter } from '../../formats/protobuf/helpers.ts'
import { BAD, ID, record } from '../../sink/helpers.ts'
import { dlqLake, filesUnder, lost } from './helpers.ts'

const NOON = Date.UTC(2026, 2, 1, 12)
const at = (minute, value, more = {}) => ({ timestamp: NOON + minute * 60_000, value, ...more })

async function mixedLake() {
  const lake = await dlqLake({ partitions: 2 })
  const cut = lake.write({ id: 'a', msg: 'cut short' }).subarray(0, -3)
  const headers = [{ key: 'trace', value: Buffer.from('needle') }]
  lake.send([at(0, lake.good('a')[0]), at(1, cut, { key: Buffer.from('k1'), headers }), at(2, cut), at(3, lost('b'))])
  lake.send([at(4, BAD), at(5, cut)], 1)
  await lake.catchUp()
  return lake
}

describe('dlq summary', () => {
  it('groups by cause, schema and field, with times and a command that works', async () => {
    const lake = await mixedLake()
    const { total, groups, timeline } = await lake.dlqJson('summary')
    expect(total).toBe(5)
    expect(groups).toMatchObject([
      { code: 'MALFORMED_BODY', schemaId: '1', path: 'msg', count: 3, example: 'events/0/1' },
      {
        code: 'MISSING_SCHEMA',
        schemaId: '77',
        count: 1,
        remedy: { advice: expect.stringContaining('schemaOverrides') },
      },
      { code: 'MISSING_SCHEMA', count: 1, remedy: { advice: expect.stringContaining('JSON') } },
    ])
    expect(groups[0]).toMatchObject({ first: '2026-03-01T12:01:00.000Z', last: '2026-03-01T12:05:00.000Z' })
    expect(timeline.buckets).toHaveLength(5)

    const { out } = await lake.dlq('summary', ['-c', lake.file("it's.json", lake.json)])
    expect(out).toContain('3 letters: MALFORMED_BODY, dataset events, schema 1, field msg')
    expect(out).toContain(` -c '${lake.folder}/it'\\''s.json'\n`)

    lake.restoreSchema()
    expect(await lake.dlqJson(groups[1].remedy.command.replace('sluice dlq ', ''))).toMatchObject({
      matched: 1,
      landed: 1,
    })
  })

  it('says so where there is no table yet, and no command creates one', async () => {
    const lake = await dlqLake()
    expect(await lake.dlq('summary')).toMatchObject({ status: 0, out: expect.stringContaining('No dead letters') })
    expect(await lake.dlqJson('replay --yes')).toMatchObject({ matched: 0 })
    expect(await lake.dlqJson('purge --yes')).toMatchObject({ letters: 0 })
    expect((await lake.table()).version).toBe(-1)
  })

  it('is the same from a cache, under any filter and after new letters', async () => {
    const lake = await mixedLake()
    const cache = new LetterCache()
    for (const filter of [{}, { cause: 'MISSING_SCHEMA' }, { since: NOON + 120_000 }, { key: 'k1' }, {}]) {
      const fresh = await summarizeLetters(lake.config(), { filter })
      expect(await summarizeLetters(lake.config(), { filter, cache })).toEqual(fresh)
      lake.send([at(9, BAD)])
      await lake.catchUp()
    }
  })
})

describe('the filters', () => {
  it('find the same letters in every command', async () => {
    const lake = await mixedLake()
    const cases = {
      '--id events/0/1 --id events/1/0': ['events/0/1', 'events/1/0'],
      '--topic events --partition 1': ['events/1/0', 'events/1/1'],
      '--cause missing_schema --schema-id 77': ['events/0/3'],
      '--since 2026-03-01T12:02:00Z --until 2026-03-01T12:04:00Z': ['events/0/2', 'events/0/3'],
      '--key k1 --contains needle': ['events/0/1'],
    }
    for (const [filter, ids] of Object.entries(cases)) {
      const lines = (await lake.dlq('export', filter)).out.trim().split('\n')
      expect(lines.map((line) => JSON.parse(line).id)).toEqual(ids)
    }
    const filter = '--partition 1 --cause MALFORMED_BODY'
    expect(await lake.dlqJson('summary', filter)).toMatchObject({ total: 1 })
    expect(await lake.dlqJson('show', filter)).toMatchObject({ id: 'events/1/1' })
    expect(await lake.dlqJson('replay', filter)).toMatchObject({ matched: 1 })
    expect(await lake.dlqJson('purge', filter)).toMatchObject({ letters: 1 })
    expect((await lake.dlq('list --limit 2')).out.match(/^\S+/gm)).toEqual(['events/0/1', 'events/0/2'])
  })

  it.each([
    ['show events/0/0', 'there is no dead letter events/0/0'],
    ['show 41', "is not a letter's id"],
    ['replay --yes --id events/0/3 --id events/0/99', 'there is no dead letter events/0/99'],
    ['purge --yes --id events/0/3 --id events/0/99', 'there is no dead letter events/0/99'],
    ['purge --yes --until tomorrow', '--until: must be'],
    ['summary --topic event', 'did you mean "events"?'],
    ['show --topic event', 'did you mean "events"?'],
    ['purge --yes --topic event', 'did you mean "events"?'],
    ['list --since 1h --until 2h', '--since: must be earlier than --until'],
    ['purge --yes --dataset evnts', 'events'],
    ['replay --yes --writer-schema none.avsc', 'none.avsc'],
    ['replay --yes --transform none.mjs', 'none.mjs'],
  ])('refuse "%s", and no letter is changed', async (words, message) => {
    const lake = await mixedLake()
    const before = await lake.letters()
    expect(await lake.dlq(words)).toMatchObject({ status: 2, out: '', err: expect.stringContaining(message) })
    expect(await lake.letters()).toEqual(before)
  })

  it('let the library page through the letters', async () => {
    const lake = await mixedLake()
    const [paged, exported] = [[], []]
    let after: string | undefined
    do {
      const page = await listLetters(lake.config(), { limit: 2, after })
      paged.push(page.letters.map(({ id }) => id))
      after = page.next
    } while (after)
    for await (const { id } of exportLetters(lake.config())) exported.push(id)
    expect(paged).toEqual([exported.slice(0, 2), exported.slice(2, 4), ['events/1/1']])
  })
})

describe('dlq show', () => {
  it('gives the fields up to the fault, and points at the failing byte', async () => {
    const lake = await mixedLake()
    const { out } = await lake.dlq('show events/0/1')
    expect(out).toMatch(/^header +trace: "needle"$/m)
    expect(out).toMatch(/id +"a"\n +msg +<- cannot be read/)
    expect(out).toContain(
      [
        '         0  00 00 00 00 01 02 61 00 12 63 75 74 20 73 68     ......a..cut sh',
        `${' '.repeat(36)}^^ byte 8`,
      ].join('\n'),
    )
  })

  it('shows a Protobuf message that sets no field', async () => {
    const lake = await dlqLake()
    lake.send(lake.good('a'))
    await lake.catchUp()
    lake.send([protoWriter(lake, proto3('message Ping { int32 n = 1; }'))({})])
    await lake.catchUp()
    expect(await lake.dlq('show')).toMatchObject({ status: 0, err: '', out: expect.stringContaining('Remedy') })
  })

  it('keeps every long exact', async () => {
    const lake = await dlqLake()
    const longs = [9007199254740993n, -4503599627370497n, 2n ** 63n - 1n, -(2n ** 63n)]
    const zigzag = (long) => {
      const bytes = []
      for (let rest = BigInt.asUintN(64, (long << 1n) ^ (long >> 63n)); rest > 0n; rest >>= 7n)
        bytes.push(Number(rest & 127n) | (rest > 127n ? 128 : 0))
      return bytes
    }
    const { id } = lake.writer(record('rec', ...longs.map((_, n) => ({ name: `n${n}`, type: 'long' })), ID))
    lake.send([Buffer.from([0, 0, 0, 0, id, ...longs.flatMap(zigzag)])])
    await lake.catchUp()
    const { decoded } = await lake.dlqJson('show events/0/0')
    expect(decoded.fields.map(({ value }) => value)).toEqual(longs.map(String))
    expect((await lake.dlq('show events/0/0')).out).toContain('past the end')
  })

  it('shows only the part of a large value that is near the fault', async () => {
    const lake = await dlqLake()
    lake.send([Buffer.concat([lake.write({ id: 'x'.repeat(500_000), msg: null }), Buffer.from('!')])])
    await lake.catchUp()
    const { out } = await lake.dlq('show')
    expect(out).toContain('^^ byte 500009')
    expect(out.length).toBeLessThan(4000)
  })

  it('lets no control character reach the terminal', async () => {
    const lake = await dlqLake()
    const nasty = '\x1b[2J\x07\r\x9b\u202e'
    const value = Buffer.concat([lake.write({ id: nasty, msg: nasty }), Buffer.from(nasty)])
    lake.send([{ value, key: Buffer.from(nasty), headers: [{ key: nasty, value: Buffer.from(nasty) }] }])
    await lake.catchUp()
    for (const words of ['show', 'show --json', 'export']) {
      const { out } = await lake.dlq(words)
      expect(out).toContain('\\u001b[2J')
      expect(out.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u)
    }
  })

  it('still shows the letter while the registry is down', async () => {
    const lake = await mixedLake()
    await lake.registry.stop()
    expect(await showLetter(lake.config(), 'events/0/1')).toMatchObject({
      cause: { byte: 8 },
      decoded: { fields: [], problem: expect.stringContaining('schema registry') },
    })
  })
})

describe('a letter file that', () => {
  it.each([
    [
      'has a changed byte',
      (file) => writeFileSync(file, readFileSync(file, 'utf8').replace('BODY', 'BUDY')),
      'damaged',
    ],
    ['is gone', (file) => rmSync(file), 'missing'],
  ])('%s is named by every command, never skipped', async (_, harm, word) => {
    const lake = await mixedLake()
    const [file] = filesUnder(lake.statePath('letters/topics/events/1'))
    harm(file)
    const stored = async () => [(await lake.table()).files, filesUnder(lake.statePath('letters/topics/events/1'))]
    const before = await stored()
    const commands = ['summary', 'list', 'show events/1/1', 'export', 'replay', 'replay --yes', 'purge --yes']
    for (const result of await Promise.all(commands.map((words) => lake.dlq(words)))) {
      expect(result).toMatchObject({ status: 3, err: expect.stringContaining(`is ${word}`) })
      expect(result.err).toContain(/-n\d+-/.exec(file)[0])
    }
    expect(await stored()).toEqual(before)
  })
})
