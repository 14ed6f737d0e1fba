import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { describe, expect, it } from 'vitest'
import { BLOCK_CODECS } from '../../../src/core/codecs/avro-blocks.ts'
import { OutputLimitError } from '../../../src/core/codecs/output-limit.ts'
import { ConfigError } from '../../../src/core/errors.ts'
import { eventAt, varint } from '../../../src/core/slice.ts'
import { readFileHeaders } from '../../../src/formats/container.ts'
import { scanFiles } from '../../../src/sources/files/container-file.ts'
import { FilePartition, ReadingRoom } from '../../../src/sources/files/file-partition.ts'
import { folderWith } from '../../support/folder-with.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { block, flipped, header, note, notesFile, range, SCHEMA, SYNC } from './helpers.ts'

const room = new ReadingRoom()
const saved = (content) => join(folderWith({ 'a.avro': content }), 'a.avro')

async function eventsOf(file, from = 0) {
  const reader = new FilePartition({ file, topic: 'a#1', topicId: file.sha256, start: 0, end: file.end }, room).read(
    from,
  )
  const events = []
  let next = from
  for (let slice = await reader.next(); slice; slice = await reader.next()) {
    for (const index of range(0, slice.count)) {
      const { offset, value, headers } = eventAt(slice, index, 0)
      events.push({ offset: Number(offset), value, damage: readFileHeaders(headers).message })
    }
    next = slice.nextOffset
  }
  expect(next).toBe(file.end)
  return events
}

const read = async (...parts) => eventsOf((await scanFiles([saved(Buffer.concat(parts))]))[0])
const good = (ids, shift = 0) => ids.map((id) => ({ offset: id + shift, value: note(id), damage: undefined }))
const notes = (from, to, options = {}) => block(range(from, to).map(note), options)

it('numbers records across blocks of any size, and resumes anywhere', async () => {
  const path = saved(Buffer.concat([header({ negative: true }), block([]), notes(0, 1), block([]), notes(1, 20_000)]))
  const [file] = await scanFiles([path])
  const events = await eventsOf(file)
  expect(events.map(({ offset }) => offset)).toEqual(range(0, 20_000))
  expect(events.every(({ offset, value }) => value.equals(note(offset)))).toBe(true)
  expect(await eventsOf(file, 19_998)).toEqual(good([19_998, 19_999]))
})

it('reads records that take no bytes, and one that is larger than a slice', async () => {
  expect(await read(header({ schema: 'null' }), block([], { count: 3 }))).toHaveLength(3)
  const large = Buffer.concat([varint(3 << 20), Buffer.alloc(3 << 20, 7)])
  const events = await read(header({ schema: 'bytes' }), block([varint(0), large, varint(0)]))
  expect(events.map(({ value }) => value.length)).toEqual([1, large.length, 1])
  expect(events[1].value.equals(large)).toBe(true)
})

describe('a damaged block is one event with its bytes', () => {
  const codec = 'snappy'
  const middle = notes(3, 6, { codec })
  it.each([
    ['a bad CRC', flipped(middle, -17), 3, 'CRC does not match'],
    ['bad codec data', flipped(middle, 2), 3, 'snappy data cannot be read'],
    ['too high a count', notes(3, 6, { codec, count: 4 }), 4, 'not the 4 records'],
    ['too low a count', notes(3, 6, { codec, count: 2 }), 2, 'not the 2 records'],
    ['a count of none', notes(3, 6, { codec, count: 0 }), 1, 'not the 0 records'],
    ['an absurd count', notes(3, 6, { codec, count: 2 ** 60 }), 1, 'impossible'],
    ['a negative size', Buffer.concat([varint(3), varint(-9), SYNC]), 1, 'negative'],
    ['an absurd size', Buffer.concat([varint(3), varint(2 ** 60), SYNC]), 1, 'past the end'],
    ['a damaged sync marker', Buffer.concat([flipped(middle, -1), middle]), 1, 'no sync marker'],
    ['an endless number', Buffer.concat([Buffer.alloc(30, 0xff), SYNC]), 1, 'cannot be read'],
  ])('with %s', async (_, bad, offsets, why) => {
    expect(await read(header({ codec }), notes(0, 3, { codec }), bad, notes(6, 9, { codec }))).toEqual([
      ...good([0, 1, 2]),
      { offset: 3, value: bad, damage: expect.stringContaining(why) },
      ...good([6, 7, 8], offsets - 3),
    ])
  })

  it('with its tail cut off', async () => {
    const tail = notes(3, 6).subarray(0, -20)
    const damage = expect.stringContaining('past the end')
    expect(await read(header(), notes(0, 3), tail)).toEqual([...good([0, 1, 2]), { offset: 3, value: tail, damage }])
  })

  it('or several, if no sync marker comes for long', async () => {
    const hole = Buffer.alloc((16 << 20) + 8)
    const events = await read(header(), hole, SYNC, notes(0, 1))
    expect(events.map(({ value }) => value.length)).toEqual([16 << 20, 24, note(0).length])
  })
})

it.each([
  ['\ufeff {"a":1}', 'it is JSON text'],
  ['PAR1....', 'it is a Parquet file'],
  [gzipSync(notesFile(0, 1)), 'compressed with gzip'],
  [header().subarray(0, 40), 'the file ends inside it'],
  [header({ codec: 'lzo' }), 'its codec "lzo" is not one of'],
  [header({ schema: { type: 'nonsense' } }), 'nonsense'],
])('says why a file cannot be read (%#)', async (content, why) => {
  await expect(scanFiles([saved(content)])).rejects.toThrow(why)
})

it('hands out nothing from a file that changed after it was hashed', async () => {
  const [file] = await scanFiles([saved(notesFile(0, 5))])
  appendFileSync(file.path, notes(5, 6))
  await expect(eventsOf(file)).rejects.toThrow('the file changed')
})

describeWithPython('files that fastavro wrote', () => {
  const PER_BLOCK = 10
  async function written(codec) {
    const path = saved('')
    const script = `
import containers, fastavro
with open(input["path"], "wb") as out:
    writer = fastavro.write.Writer(out, input["schema"], input["codec"], sync_marker=b"${SYNC}")
    for n in range(60):
        writer.write({"id": n, "text": f"note {n}" if n % 3 else None, "tags": ["a", "b"] if n % 2 else []})
        if n % ${PER_BLOCK} == ${PER_BLOCK - 1}: writer.flush()`
    await runPython(script, { path, codec, schema: SCHEMA })
    return { path, bytes: readFileSync(path) }
  }

  it.each([...BLOCK_CODECS.keys()])('keep their other blocks whole when one is mutated: %s', async (codec) => {
    const { path, bytes } = await written(codec)
    const ends = range(0, bytes.length + 1).filter((end) => SYNC.equals(bytes.subarray(Math.max(end - 16, 0), end)))
    if (codec !== 'null') {
      const decompress = await BLOCK_CODECS.get(codec)()
      const start = ends[0] + (bytes[ends[0] + 1] < 0x80 ? 2 : 3)
      await expect(async () => decompress(bytes.subarray(start, ends[1] - 16), 20)).rejects.toThrow(OutputLimitError)
    }
    let seed = 4
    const below = (limit) => {
      seed = (seed * 48_271) % 0x7fffffff
      return seed % limit
    }
    for (const round of range(0, 150)) {
      // Part 0 is the header.
      const part = below(ends.length)
      const at = (ends[part - 1] ?? 0) + below(ends[part] - (ends[part - 1] ?? 0))
      const removed = Math.min(below(3), ends[part] - at)
      const added = Buffer.from(range(0, below(3)).map(() => [0, 0xff, below(256)][below(3)]))
      const mutated = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)])
      writeFileSync(path, mutated)
      const files = await scanFiles([path]).catch((error) =>
        expect([part, error]).toEqual([0, expect.any(ConfigError)]),
      )
      if (!Array.isArray(files)) continue
      const events = await eventsOf(files[0])
      const offsets = events.map(({ offset }) => offset)
      expect(offsets, `round ${round}`).toEqual([...new Set(offsets)].sort((a, b) => a - b))
      if (part === 0) continue

      // A damaged sync marker takes the next block with it.
      const lost = at + removed > ends[part] - 16 ? 2 : 1
      const [before, after] = [range(0, (part - 1) * PER_BLOCK), range(Math.min((part - 1 + lost) * PER_BLOCK, 60), 60)]
      const values = events.map(({ value }) => value)
      expect(events.slice(0, before.length), `round ${round}`).toEqual(good(before))
      expect(values.slice(values.length - after.length), `round ${round}`).toEqual(after.map(note))
      const middle = events.slice(before.length, events.length - after.length)
      expect(middle.length, `round ${round}`).toBeGreaterThan(0)
      // Only these codecs have a checksum.
      if (['snappy', 'bzip2', 'xz'].includes(codec)) {
        for (const { offset, value, damage } of middle) if (!damage) expect(value).toEqual(note(offset))
      }
      const resumed = events[below(events.length)].offset
      expect(await eventsOf(files[0], resumed)).toEqual(events.filter(({ offset }) => offset >= resumed))
    }
  })
})
