import { expect, it } from 'vitest'
import { NonRecoverableEventError } from '../../src/core/errors.ts'
import { eventId } from '../../src/core/event.ts'
import { LetterEncoder } from '../../src/letters/encoder.ts'
import { StoredLetter } from '../../src/letters/stored-letter.ts'

it('writes the line that JSON.stringify would, whatever came before it, and reads it back', () => {
  let state = 1
  const below = (limit) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
    return Math.floor((state / 2 ** 32) * limit)
  }
  const pick = (...choices) => choices[below(choices.length)]
  const bytes = () => pick(null, Buffer.from(Array.from({ length: below(pick(8, 600, 9000)) }, () => below(256))))
  const base64 = (bytes) => bytes?.toString('base64') ?? null
  const encoder = new LetterEncoder()
  for (let round = 0; round < 1500; round++) {
    const place = { topic: pick('a', 'é"\n'), partition: below(2) }
    const offset = BigInt(pick(0, 9, 10, below(2 ** 32), Number.MAX_SAFE_INTEGER))
    const timestamp = pick(null, 0, -1, 8.64e15, -8.64e15, below(4e12))
    const headers = pick([], [{ key: 'h', value: bytes() }])
    const event = { ...place, offset, epoch: below(2), timestamp, key: bytes(), value: bytes(), headers }
    const [code, message] = [pick('MALFORMED_BODY', 'MISSING_SCHEMA'), pick('why', `why ${below(1000)}`)]
    const details = { schemaId: pick(undefined, '7'), path: pick(undefined, 'a.b'), byte: pick(undefined, 0, 123) }
    const attempt = () => ({ node: 'n', startedAt: pick('1', '2'), finishedAt: '2', error: message })
    const attempts = Array.from({ length: pick(0, 1, 1, 2) }, attempt)
    const letter = {
      id: eventId(event),
      ...place,
      offset: String(offset),
      epoch: event.epoch,
      timestamp: timestamp === null ? null : new Date(timestamp),
      key: base64(event.key),
      value: base64(event.value),
      headers: headers.map(({ key, value }) => ({ key, value: base64(value) })),
      cause: { code, message, ...details },
      attempts,
    }
    const line = encoder.encode(event, new NonRecoverableEventError(code, message, details), attempts)
    expect(Buffer.from(line).toString()).toBe(`${JSON.stringify(letter)}\n`)
    const [stored] = StoredLetter.allIn(Buffer.from(line), place, event.epoch)
    expect([stored.offset, stored.timestamp, stored.value]).toEqual([Number(offset), timestamp, letter.value])
  }
})
