import { expect } from 'vitest'
import { vacuum } from '../../../src/index.ts'
import { at } from '../../operations/helpers.ts'
import { lost } from '../../operations/letters/helpers.ts'
import { BAD, REC } from '../../sink/helpers.ts'
import { seededRandom } from '../../sources/kafka/batches.ts'

export const RACED = { batch: { maxEvents: 7, maxAge: '5ms' }, maintenance: false }

/** Event `n` has this time of day. They are five minutes apart, so that expiry's cutoffs fall between them. */
const timeOf = (n) => new Date(at('00:00') + n * 300_000).toISOString().slice(11, 16)

/**
 * Runs reloads, rewinds, replays, expiries and upkeep at once beside a daemon, in rounds with a clean audit after each.
 * @param ids those of the table's rows, by another reader
 */
export async function race(lake, seed, rounds, ids) {
  const below = seededRandom(seed)
  const write = lake.writer(REC)
  let [sent, floor] = [0, 0]
  function send(count) {
    for (const end = sent + count; sent < end; sent++) {
      const value = sent % 7 === 3 ? BAD : sent % 7 === 5 ? lost(`${sent}`) : write({ id: `${sent}`, msg: null })
      lake.send([{ value, timestamp: at(timeOf(sent)) }], sent % 2)
    }
  }
  async function reload() {
    const from = below(sent)
    lake.settings.skip = [{ field: 'id', equals: `${from + below(5)}` }]
    await lake.reload(timeOf(from), timeOf(from + 1 + below(30))).catch((error) => {
      if (!error.message.includes('a rewind has read into the range')) throw error
    })
  }
  const operations = [
    reload,
    reload,
    () => lake.rewind({ offset: below(sent / 2) }, { partition: below(2) }),
    () => lake.rewind('furthest'),
    () => lake.replay(),
    () => lake.compact(),
    () => vacuum(lake.config(), { apply: true, retention: 0 }),
    () => {
      floor += below(3)
      return lake.expireBefore(timeOf(floor))
    },
  ]

  send(30)
  await lake.catchUp()
  const daemon = lake.start()
  lake.restoreSchema()
  for (let round = 0; round < rounds; round++) {
    const running = Array.from({ length: 3 }, () => operations[below(operations.length)]())
    send(2)
    await Promise.all(running)
    send(2)
    const found = await lake.audit({ kafka: false })
    expect(found.ok, `round ${round}: ${JSON.stringify(found)}`).toBe(true)
  }
  await daemon.stop()

  delete lake.settings.skip
  await lake.catchUp()
  await lake.expireBefore(timeOf(floor))
  const preview = await lake.reload('00:00', '23:59', { apply: false })
  expect(await lake.reload('00:00', '23:59')).toEqual(preview)
  const all = Array.from({ length: sent }, (_, n) => n)
  expect((await ids()).map(Number).sort((a, b) => a - b)).toEqual(all.filter((n) => n >= floor && n % 7 !== 3))
  const letters = await lake.letters()
  const numbers = letters.map(({ partition, offset }) => 2 * Number(offset) + partition)
  expect(numbers.sort((a, b) => a - b)).toEqual(all.filter((n) => n >= floor && n % 7 === 3))
  expect(await lake.audit()).toMatchObject({ ok: true, letters: letters.length })
  expect(await lake.status()).toMatchObject({ letters: letters.length })
}
