import { expect, it } from 'vitest'
import { ingest, replayLetters, showLetter } from '../../src/index.ts'
import { jsonLake } from '../formats/json/helpers.ts'
import { createLake } from '../support/lake.ts'
import { describeWithPython } from '../support/python.ts'

const land = (lake, name, content) => ingest(lake.config(), { paths: [lake.file(name, content)] })
const idsOf = async (lake) => (await lake.rows()).map(({ id }) => Number(id)).sort((a, b) => a - b)

describeWithPython('JSON Lines files', () => {
  it('land once, however they were saved', async () => {
    const lake = await createLake()
    const saved = '\ufeff\r\n{"id":0}\r\n\r\n  {"id":1} \r\ufeff{"id":2}\n \t\n{"id":oops}\n{"id":4}'
    expect(await land(lake, 'a.jsonl', saved)).toMatchObject({ rows: 4, letters: 1 })
    expect((await land(lake, 'b.NDJSON', saved)).files).toMatchObject([{ status: 'already landed' }])
    expect((await lake.rows()).map(({ id, _offset }) => [id, _offset])).toEqual([...'0124'].map((id) => [id, id]))
    const [letter] = await lake.letters()
    expect(letter).toMatchObject({ offset: '3', value: btoa('{"id":oops}'), cause: { path: 'id', byte: 6 } })
  })

  it('land across blocks, with a line that is longer than one', async () => {
    const lake = await jsonLake()
    const lines = Array.from({ length: 30_000 }, (_, id) => ({
      id,
      text: 'x'.repeat(id === 20_000 ? 1 << 20 : id % 40),
    }))
    await land(lake, 'big.json', lines.map((line) => JSON.stringify(line)).join('\n'))
    const rows = await lake.rows({ columns: ['id', 'text', '_offset', '_partition', '_epoch'] })
    expect(rows.map(({ id, text }) => `${id} ${text.length}`)).toEqual(
      lines.map(({ id, text }) => `${id} ${text.length}`),
    )
  })

  it('land only what a file has gained, wherever it ended before', async () => {
    const lake = await jsonLake()
    let text = ''
    const counts = []
    for (const more of ['{"id":1}', ' \n{"id":2}\n{"id"', ':3}\n{"id":4}', '{"id":5}\n{"id":6}\n']) {
      text += more
      const { rows, letters } = await land(lake, 'log.jsonl', text)
      counts.push(`${rows}+${letters}`)
    }
    expect(counts).toEqual(['1+0', '1+1', '2+0', '1+1'])
    expect(await idsOf(lake)).toEqual([1, 2, 3, 4, 6])
    expect((await lake.letters()).map(({ value }) => atob(value)).sort()).toEqual(['{"id"', '{"id":4}{"id":5}'])
  })

  it('make letters that are shown and replayed without the file', async () => {
    const lake = await jsonLake()
    await land(lake, 'a.jsonl', '{"id":1}\n{"name":"x","id":"two"}\n')
    const [{ id }] = await lake.letters()
    const { decoded, remedy } = await showLetter(lake.config(), id)
    expect(decoded.fields).toEqual([
      { path: 'name', value: '"x"', byte: 8 },
      { path: 'id', value: '"two"', byte: 17 },
    ])
    expect(remedy.advice).toContain('typeConflicts')
    lake.json.datasets[0].typeConflicts = 'keep'
    await replayLetters(lake.config(), { apply: true })
    expect(await lake.rows()).toMatchObject([{ id: '1' }, { id: null, name: 'x', _rest: '{"id":"two"}' }])
  })

  it.each([
    ['a.json', '{"id":1}\n', 'avro', `set the dataset's parser to "json"`],
    ['a.json', '[\n{"id":1},\n{"id":2}\n]', 'json', 'it is one array'],
    ['a.json', '{\r\n  "id": 1\r\n}', 'json', 'spans several lines'],
    ['a.txt', Buffer.from('\ufeff{"id":1}\n', 'utf16le'), 'json', 'UTF-16'],
  ])('refuse %s of %j', async (name, content, parser, words) => {
    await expect(land(await jsonLake({ parser }), name, content)).rejects.toThrow(words)
  })
})
