import { createHash } from 'node:crypto'
import { expect, it } from 'vitest'
import { array, decimal, double, logical, rawWriter, record, unscaled } from '../../formats/avro/helpers.ts'
import { landEveryType } from '../../support/every-type.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { compactExactly, landEach, logStatistics, rowGroups, wrongStatistics } from './helpers.ts'

describeWithPython('the statistics of a merged file', () => {
  it('are, for every type, those of the same rows landed at once', async () => {
    const tables = []
    for (const maxEvents of [100, 9]) {
      tables.push(await (await landEveryType({ partitionBy: [], batch: { maxEvents } })).lake.table())
    }
    const [whole, pieces] = tables
    expect(await compactExactly([pieces])).toMatchObject([{ removedFiles: 12, addedFiles: 1 }])
    expect(logStatistics(pieces)).toEqual(logStatistics(whole))
  })

  it('are exact where a large row group is copied, and lacks a later column', async () => {
    const lake = await createLake({ dataset: { batch: { maxAge: '1h' } } })
    const fields = { n: 'long', day: logical('int', 'date'), x: 'double', price: decimal(30, 2), tags: array('string') }
    const [first, second] = [fields, { ...fields, added: 'string' }].map((each) => rawWriter(lake, record('E', each)))
    const values = (n) => [n, n % 999, double(n / 8), unscaled(BigInt(n) * 10n ** 20n), 1, `tag ${n}`, 0]
    const kinds = [-5000, 7, 5000].map((n) => first(...values(n)))
    const table = await landEach(lake, [
      [first(...values(1))],
      [first(...values(2))],
      Array.from({ length: 270_000 }, (_, at) => kinds[at % 3]),
      [second(...values(3), 'new')],
    ])
    const [large] = await rowGroups(table).then((files) => files.filter(([rows]) => rows > 1))
    await compactExactly([table], { filter: '_offset % 1000 < 3' })
    expect(await rowGroups(table)).toEqual([[2, ...large, 1]])
    expect(await wrongStatistics(table)).toEqual([])
    expect(JSON.parse(logStatistics(table)[0])).toMatchObject({
      numRecords: 270_003,
      minValues: { n: -5000, day: '1969-12-27', x: -625, price: -5e21, added: 'new' },
      maxValues: { n: 5000, day: '1970-01-08', x: 625, price: 5e21, added: 'new' },
      nullCount: { n: 0, added: 270_002 },
    })
  })

  it('are exact where pages of values that never repeat are kept as they are', async () => {
    const lake = await createLake({ dataset: { batch: { maxEvents: 600 } } })
    const event = rawWriter(lake, record('E', { id: 'string', n: ['null', 'long'], x: 'double', ids: array('string') }))
    const hashOf = (at) => createHash('sha256').update(`${at}`).digest('base64')
    const values = (at) => {
      const n = at % 20 ? [1, Buffer.from(hashOf(at)).readIntLE(0, 6)] : [0]
      return [hashOf(at), ...n, double(Math.sin(at)), 2, hashOf(-at), hashOf(at + 0.5), 0]
    }
    const table = await landEach(lake, [Array.from({ length: 9600 }, (_, at) => event(...values(at)))])
    const read = () => table.store.get([...table.files.keys()].at(-1))
    const firstPage = (await read()).subarray(4, 20_000)
    expect(await compactExactly([table], { filter: '_offset % 7 = 0' })).toMatchObject([{ removedFiles: 16 }])
    expect([(await read()).includes(firstPage), await rowGroups(table)]).toEqual([true, [[9600]]])
    expect(await wrongStatistics(table)).toEqual([])
  })
})
