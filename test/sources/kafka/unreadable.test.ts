import { once } from 'node:events'
import { createServer } from 'node:net'
import { gzipSync } from 'node:zlib'
import { crc32 } from '@node-rs/crc32'
import { describe, expect, it, onTestFinished } from 'vitest'
import { BufferPool } from '../../../src/core/buffer-pool.ts'
import { NeedsAttentionError } from '../../../src/core/errors.ts'
import { openFrameSocket } from '../../../src/sources/kafka/protocol/frame-socket.ts'
import { batch, sealed, seededRandom, walk } from './batches.ts'
import { fakeBroker } from './fake-broker.ts'

const skipTo = (offset) => `sluice offsets set --topic t --partition 0 --to ${offset}`

function changed(bytes, change) {
  change(bytes)
  return bytes
}

const int32 = (value) => changed(Buffer.alloc(4), (bytes) => bytes.writeInt32BE(value))

/** In format 1, with no key. */
function message(offset, value, codec = 0) {
  const body = Buffer.concat([
    Buffer.from([1, codec]),
    Buffer.alloc(8),
    int32(-1),
    int32(value.length),
    Buffer.from(value),
  ])
  return Buffer.concat([int32(0), int32(offset), int32(body.length + 4), int32(crc32(body) | 0), body])
}

const wrapper = (offset, ...inner) => message(offset, gzipSync(Buffer.concat(inner)), 1)

describe('a batch that no fetch can mend', () => {
  const second = (options = {}) => batch(1, ['b', 'c', 'd'], options)

  it.each([
    ['codec, 7, is unknown', sealed(changed(second(), (bytes) => bytes.writeUInt8(7, 22)))],
    ['cannot be decompressed', sealed(changed(second({ codec: 1 }), (bytes) => bytes.fill(9, 61, 70)))],
    ['malformed', sealed(changed(second(), (bytes) => bytes.writeUInt8(120, 61)))],
  ])('parks, with the way past it: %s', (reason, bad) => {
    const { values, failure } = walk([batch(0, ['a']), bad, batch(4, ['e'])])
    expect(values).toEqual(['a'])
    expect(failure).toBeInstanceOf(NeedsAttentionError)
    expect(failure).toMatchObject({ remedy: skipTo(4), message: expect.stringContaining(reason) })
    expect(failure.message).toContain('offsets 1-3')
  })

  it('is not one that fails its checksum, which is fetched again', () => {
    const { failure } = walk([batch(0, ['a']), changed(second(), (bytes) => bytes.writeUInt8(0, 66))])
    expect(failure).toMatchObject({ code: 'SOURCE_FAILED', remedy: skipTo(4) })
  })

  it('parks if it is too large to fetch, while other partitions go on', async () => {
    const broker = fakeBroker()
    const [large, small] = broker.createTopic('t', 2)
    large.append(['x'.repeat(50_000), 'y'])
    small.append(['z'])
    broker.largestReply = 10_000
    const [refused, read] = [large.read(0).next(), small.read(0).next()]
    await expect(refused).rejects.toMatchObject({ code: 'NEEDS_ATTENTION', remedy: skipTo(2) })
    expect(await read).toMatchObject({ count: 1 })
  })

  it('has only the start of its reply received', async () => {
    const server = createServer((socket) =>
      socket.on('error', () => {}).write(Buffer.concat([int32(300 << 20), Buffer.alloc(2 << 20, 7)])),
    )
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void server.close())
    const frames = []
    const address = { host: '127.0.0.1', port: server.address().port }
    await once(
      openFrameSocket(
        address,
        undefined,
        new BufferPool(),
        (frame) => frames.push(frame),
        () => () => undefined,
      ),
      'error',
    )
    expect(frames.map(({ bytes }) => bytes.equals(Buffer.alloc(1 << 20, 7)))).toEqual([true])
  })
})

describe('messages of the old formats', () => {
  it('are read up to the first batch of the new, which the next fetch brings', () => {
    const log = [message(3, 'a'), wrapper(9, message(0, 'b'), message(2, 'c')), batch(10, ['d'])]
    const { events, nextOffset, error } = walk(log)
    expect(events.map(({ offset, value }) => `${offset}${value}`)).toEqual(['3a', '7b', '9c'])
    expect([nextOffset, error]).toEqual([10, undefined])
  })

  it('are checked in every byte behind their checksum', () => {
    for (let at = 17; at < message(1, 'b').length; at++) {
      const flipped = changed(message(1, 'b'), (bytes) => bytes.writeUInt8(bytes[at] ^ 1, at))
      expect(walk([message(0, 'a'), flipped])).toMatchObject({ values: ['a'], error: expect.stringContaining('CRC') })
    }
  })

  it('give their own values or park, whatever is changed inside a sound wrapper', () => {
    const random = seededRandom(2)
    for (let round = 0; round < 2000; round++) {
      const inner = Buffer.concat([message(0, 'b'), message(1, 'c')])
      inner[random(inner.length)] = [0, 1, 255, random(256)][random(4)]
      const { values, failure } = walk([message(0, 'a'), wrapper(2, inner)])
      if (failure) expect([values, failure.code, failure.remedy]).toEqual([['a'], 'NEEDS_ATTENTION', skipTo(3)])
      else expect(values).toEqual(['a', 'b', 'c'])
    }
  })
})

it('hands a bug in the fetch loop to the reader, and does not take it for an outage', async () => {
  const broker = fakeBroker()
  const [partition] = broker.createTopic('t')
  await expect(partition.read(Number.NaN).next()).rejects.toBeInstanceOf(RangeError)
  expect(broker.troubles).toEqual([])
})
