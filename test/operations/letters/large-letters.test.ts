import { createHash } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { describe, expect, it } from 'vitest'
import { MAX_HEADERS } from '../../../src/core/slice.ts'
import { LargeFile } from '../../../src/letters/large-letter.ts'
import { purgeLetters } from '../../../src/operations/letters/purge.ts'
import { replayLetters } from '../../../src/operations/letters/replay.ts'
import { showLetter } from '../../../src/operations/letters/show.ts'
import { summarizeLetters } from '../../../src/operations/letters/summary.ts'
import { dlqLake, filesUnder, lost } from './helpers.ts'

const MIB = 1 << 20
const noise = (length: number, seed = '') => createHash('shake256', { outputLength: length }).update(seed).digest()
const base64 = (bytes) => bytes?.toString('base64') ?? null
/** Comparing digests keeps a failure's report short. */
const digest = (value) => createHash('sha256').update(JSON.stringify(value)).digest('hex')
const bytesIn = ({ key, value, headers }) => digest([key, value, headers])
const bytesOf = ({ key = null, value, headers = [] }) =>
  digest([
    base64(key),
    base64(value),
    headers.map(({ key, rawKey, value }) => ({ key, rawKey: rawKey && base64(rawKey), value: base64(value) })),
  ])

const NEEDLE = 'a needle'
const last = { key: 'é},{"key":\u2028', value: Buffer.from(NEEDLE) }

describe.each([
  ['value', { value: lost('a', `${'x'.repeat(5 * MIB)}${NEEDLE}`) }],
  ['key', { key: Buffer.concat([noise(5 * MIB + 1), Buffer.from(NEEDLE)]), value: lost('a') }],
  [
    'header',
    {
      value: lost('a'),
      headers: [
        { key: 'large', value: noise(4 * MIB + 2) },
        { key: 'n'.repeat(64 << 10), rawKey: Buffer.alloc(MIB, 'n'), value: null },
        last,
      ],
    },
  ],
  [
    'number of headers',
    { value: lost('a'), headers: [...Array(2 * MAX_HEADERS).fill({ key: '', value: null }), last] },
  ],
])('a letter with a large %s', (_, event) => {
  async function lakeWithLetter() {
    const lake = await dlqLake()
    lake.send([lost('before'), event, lost('after')])
    await lake.catchUp()
    return lake
  }

  it('keeps every byte, through a replay that fails and one that lands it', async () => {
    const lake = await lakeWithLetter()
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ failed: 3 })
    const exported = (await lake.dlq('export')).out.trimEnd().split('\n').map(JSON.parse)
    expect(exported.map(({ offset, attempts }) => [offset, attempts.length])).toEqual([
      ['0', 2],
      ['1', 2],
      ['2', 2],
    ])
    const shown = await lake.dlqJson('show events/0/1')
    expect([exported[1], shown, (await lake.letters())[1]].map(bytesIn)).toEqual(Array(3).fill(bytesOf(event)))
    expect([shown.valueBytes, shown.headerCount]).toEqual([event.value.length, event.headers?.length ?? 0])

    lake.restoreSchema()
    const { decoded, isAbridged } = await showLetter(lake.config(), 'events/0/1')
    expect([decoded.fields[0].value, decoded.isWhole, isAbridged]).toEqual(['"a"', true, true])
    const seen = []
    const transform = (given) => {
      if (given.offset === 1n) seen.push(given.key?.length, given.value.length, given.headers[0]?.value?.length)
      return given
    }
    await replayLetters(lake.config(), { transform })
    expect(seen).toEqual([event.key?.length, event.value.length, event.headers?.[0].value?.length])
    expect(await replayLetters(lake.config(), { apply: true })).toMatchObject({ landed: 3 })
    expect(await lake.ids()).toEqual(['a', 'after', 'before'])
  })

  it('is found by its last bytes', async () => {
    const lake = await lakeWithLetter()
    expect(await purgeLetters(lake.config(), { apply: true, filter: { contains: NEEDLE } })).toMatchObject({
      letters: 1,
    })
    expect(await lake.letterIds()).toEqual(['events/0/0', 'events/0/2'])
  })
})

it('finds a large letter by its key, and notices damage far into its file', async () => {
  const lake = await dlqLake()
  lake.send([{ key: Buffer.from('k'), value: Buffer.alloc(5 * MIB, 7) }])
  await lake.catchUp()
  expect(await summarizeLetters(lake.config(), { filter: { key: '"k"' } })).toMatchObject({ total: 1 })
  const [file] = filesUnder(lake.statePath('letters'))
  writeFileSync(file, readFileSync(file).fill('A', 6 * MIB, 6 * MIB + 1))
  expect(await summarizeLetters(lake.config())).toMatchObject({
    total: 0,
    problems: [{ reason: expect.stringContaining('is damaged') }],
  })
})

it('finds markers that lie across the seam of two chunks', async () => {
  for (let at = 2 * MIB - 12; at < 2 * MIB + 2; at++) {
    const bytes = Buffer.alloc(3 * MIB)
    bytes.write('second first second', at - 7)
    const file = new LargeFile(async (start, end) => bytes.subarray(start, end))
    expect(await file.scan([0, Infinity], ['first', 'second'])).toMatchObject({ places: [at, at + 6], end: 3 * MIB })
  }
})
