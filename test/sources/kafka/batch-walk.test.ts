import { describe, expect, it } from 'vitest'
import { HEADERS_START, SPAN, varint, visitHeaders } from '../../../src/core/slice.ts'
import { SliceTables } from '../../../src/sources/kafka/batches/record-cursor.ts'
import { BatchWalk } from '../../../src/sources/kafka/batches/walk.ts'
import { batch, marker, sealed, seededRandom, walk } from './batches.ts'

const texts = (count, size = 0) => Array.from({ length: count }, (_, n) => `${n}`.padEnd(size, '.'))

describe('walking batches', () => {
  it.each([0, 1, 2, 3, 4])('keeps every part of a record under codec %i', (codec) => {
    const headers = [
      ['a', '1'],
      ['', null],
    ]
    const records = [{ key: 'k', value: '', time: -5, headers }, { time: 2 ** 40 }]
    expect(walk([batch(2 ** 40, records, { codec })]).events).toMatchObject([
      {
        offset: 2n ** 40n,
        timestamp: 995,
        key: Buffer.from('k'),
        value: Buffer.alloc(0),
        headers: [
          { key: 'a', value: Buffer.from('1') },
          { key: '', value: null },
        ],
      },
      { offset: 2n ** 40n + 1n, timestamp: 2 ** 40 + 1000, key: null, value: null, headers: [] },
    ])
  })

  it('passes over a million headers, and notes only where they start', () => {
    const count = 1_000_000
    const body = Buffer.concat([Buffer.from([0, 0, 0, 1, 1]), varint(count), Buffer.alloc(count * 2, '\0\x01')])
    const bytes = Buffer.concat([batch(0, ['a']).subarray(0, 61), varint(body.length), body])
    bytes.writeInt32BE(bytes.length - 12, 8)
    const batches = { topic: 't', partition: 0, bytes: sealed(bytes), aborted: [], from: 0 }
    const slice = new BatchWalk(batches, new SliceTables()).next()
    expect([slice.count, slice.spans[HEADERS_START]]).toEqual([1, bytes.length - body.length + 5])
  })

  it('knows missing timestamps and LogAppendTime', () => {
    const { events } = walk([batch(0, ['a'], { time: -1 }), batch(1, [{ time: 7 }], { flags: 8, maxTime: 5000 })])
    expect(events.map((event) => event.timestamp)).toEqual([null, 5000])
  })

  it('starts inside a batch, and leaves a partial last one for the next fetch', () => {
    const last = batch(3, ['d'])
    for (let cut = 0; cut < last.length; cut++) {
      const result = walk([batch(0, ['a', 'b', 'c']), last.subarray(0, cut)], { from: 1 })
      expect(result).toMatchObject({ values: ['b', 'c'], nextOffset: 3, error: undefined, survey: { nextOffset: 3 } })
    }
  })

  it('moves past what compaction removed', () => {
    const thinned = batch(0, [{ delta: 2, value: 'kept' }], { lastDelta: 5 })
    expect(walk([thinned], { from: 3 })).toMatchObject({ counts: [0], nextOffset: 6 })
    const result = walk([thinned, batch(10, [], { lastDelta: 9, codec: 3 })])
    expect(result).toMatchObject({ values: ['kept'], nextOffset: 20, error: undefined })
  })

  it.each([0, 1])('ends a slice where the leader epoch changes, also with no event in it (codec %i)', (codec) => {
    const log = [
      batch(0, ['a'], { codec, epoch: 1 }),
      batch(1, ['b'], { codec, epoch: 1 }),
      batch(2, [], { lastDelta: 2, epoch: 2 }),
      batch(5, ['c'], { codec, epoch: 4 }),
      batch(6, ['d'], { codec, epoch: -1 }),
    ]
    const slices = []
    walk(log, { inspect: ({ nextOffset, leaderEpoch }) => slices.push(`${nextOffset}: ${leaderEpoch}`) })
    expect(slices).toEqual(['2: 1', '5: 2', '6: 4', '7: undefined'])
  })

  it('merges small batches of any codecs into few slices', () => {
    const values = texts(3000, 1000)
    const result = walk(values.map((value, n) => batch(n, [value], { codec: (n + 2) % 5 })))
    expect(result.values).toEqual(values)
    // Three full ones; an uncompressed batch that opens a slice is used in place, which may add a short one to each.
    expect(result.counts.length).toBeLessThanOrEqual(6)
  })

  it.each([0, 2])('cuts a large batch into slices (codec %i)', (codec) => {
    for (const values of [texts(3000, 1000), texts(20_000)]) {
      const ends = []
      const inspect = (slice) => ends.push(slice.nextOffset - slice.offsets.at(-1))
      expect(walk([batch(0, values, { codec })], { inspect }).values).toEqual(values)
      expect(ends).toEqual([1, 1, 1])
    }
  })
})

describe('aborted transactions', () => {
  const [first, second] = [2n ** 60n, 2n ** 60n + 1n]
  const data = (offset, producer, value, key) => batch(offset, [{ value, key }], { producer })
  const log = [
    data(0, first, 'aborted'),
    data(1, second, 'aborted'),
    data(2, first, 'aborted', Buffer.alloc(4)),
    data(3, second, 'aborted'),
    batch(4, ['plain']),
    marker(5, second, 'abort'),
    data(6, second, 'committed'),
    data(7, first, 'aborted'),
    marker(8, first, 'abort'),
    marker(9, second, 'commit'),
    data(10, second, 'aborted'),
    marker(11, second, 'abort'),
  ]
  const aborted = [
    { producerId: second, firstOffset: 1 },
    { producerId: first, firstOffset: 0 },
    { producerId: second, firstOffset: 10 },
  ]

  it.each([
    ['they are listed in the order of their aborts', 0],
    ['a record inside one has the key of an abort marker', 2],
    ['the fetch starts inside two', 3],
  ])('stay hidden when %s', (_, from) => {
    expect(walk(log.slice(from), { from, aborted })).toMatchObject({ values: ['plain', 'committed'], nextOffset: 12 })
  })
})

describe('damaged batches', () => {
  it('hands out what precedes a flipped bit in any checked byte, and nothing after', () => {
    for (const damaged of [0, 1, 2]) {
      for (let at = 17; at < batch(0, ['0']).length; at++) {
        const batches = texts(3).map((value, n) => batch(n * 2 ** 32, [value]))
        batches[damaged][at] ^= 1
        const { values, error } = walk(batches)
        expect(values).toEqual(texts(damaged))
        expect(error).toMatch(/^t\/0: cannot read the record batch at offset \d+: it fails its CRC check;/)
      }
    }
  })

  it('refuses offsets that go back', () => {
    expect(walk([batch(5, ['a']), batch(5, ['b'])]).error).toContain('out of order')
    expect(walk([batch(5, ['a', { delta: 0 }])]).error).toContain('out of order')
  })

  it('never yields a span outside the slice, whatever is changed under a valid checksum', () => {
    const random = seededRandom(1)
    const records = [
      {
        key: 'key',
        value: 'v'.repeat(70),
        headers: [
          ['h', 'x'],
          ['i', null],
        ],
      },
      'b',
      { time: 99_999 },
    ]
    const originals = [0, 0, 0, 0, 1, 2, 3, 4].map((codec) => batch(1, records, { codec }))
    originals.push(marker(1, 1n, 'abort'))
    let refused = 0
    for (let round = 0; round < 10_000; round++) {
      const mutant = Buffer.from(originals[random(originals.length)])
      for (let left = 1 + random(3); left > 0; left--)
        mutant[random(mutant.length)] = [0, 1, 255, random(256)][random(4)]
      let last = -1
      const inspect = (slice) => {
        const check = (start, length) => {
          if (!(start >= 0 && length >= -1 && start + length <= slice.bytes.length)) throw new Error(`round ${round}`)
        }
        for (let index = 0; index < slice.count; index++) {
          const [keyStart, keyLength, valueStart, valueLength] = slice.spans.subarray(index * SPAN)
          check(keyStart, keyLength)
          check(valueStart, valueLength)
          visitHeaders(slice, index, (...span) => [check(span[0], span[1]), check(span[2], span[3])])
          if (!(slice.offsets[index] > last && slice.offsets[index] < slice.nextOffset))
            throw new Error(`round ${round}`)
          last = slice.offsets[index]
        }
      }
      const aborted = [{ producerId: 1n, firstOffset: 0 }]
      const { values, error } = walk([batch(0, ['before']), sealed(mutant)], { inspect, aborted })
      if (values[0] !== 'before') throw new Error(`round ${round} lost the sound batch`)
      if (error) refused++
    }
    expect(refused).toBeGreaterThan(3000)
  })
})
