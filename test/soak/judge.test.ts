import { expect, it } from 'vitest'
import { currentDifferences, differences, transactionDifferences } from '../../soak/judge.mjs'

const place = (offset, key = `good a.0/${offset}`) => ({ topic: 't', partition: 0, offset, timestamp: offset, key })
const event = (offset, key?) => ({ ...place(offset, key), record: 'Order', fields: { id: `${offset}` } })
const row = (offset, key?) => ({ ...place(offset, key), epoch: 0, table: 'Order', fields: { id: `${offset}` } })
const letter = (offset, key) => ({ ...place(offset, key), value: 'AAAA' })

const EVENTS = [event(0), event(1), letter(2, 'broken a.0/2'), letter(3, 'purged a.0/3')]
const RIGHT = [row(0), row(1), EVENTS[2]]

function found(stored, more = {}) {
  const rules = { isDue: () => true, mayBeUnknown: () => false, erasures: new Map() }
  return [...differences({ dataset: { name: '{record}' }, events: EVENTS, stored, ...rules, ...more })]
}

it('finds nothing wrong with what is right, or has yet to land', () => {
  expect([found(RIGHT), found([row(0)], { isDue: ({ offset }) => offset === 0 })]).toEqual([[], []])
})

it.each([
  ['t/0/1 of 1 is lost', [row(0), EVENTS[2]]],
  ['t/0/2 of 2 is lost', [row(0), row(1)]],
  ['t/0/1 of 1 is doubled', [...RIGHT, { ...row(1), epoch: 1 }]],
  ['t/0/3 of 3 should not be stored', [...RIGHT, EVENTS[3]]],
  ['t/0/9 of 9 should not be stored', [...RIGHT, row(9)]],
  ['t/0/0 of 0 is {', RIGHT.with(0, { ...row(0), fields: { id: 'another' } })],
  ['t/0/0 of 0 is {', RIGHT.with(0, { ...row(0), table: 'Refund' })],
  ['t/0/2 of 2 is {', RIGHT.with(2, { ...EVENTS[2], value: 'BBBB' })],
  ['t/0/0 of 0 was erased', RIGHT, { erasures: new Map([[EVENTS[0].key, true]]) }],
])('finds that %s', (difference, stored, more?) => {
  expect(found(stored, more)).toEqual([expect.stringContaining(difference)])
})

it('finds a current table that is behind, holds a key twice, or keeps a deleted one', () => {
  const [first, second, deletion] = [row(0, 'user'), row(1, 'user'), { ...row(2, 'user'), fields: {} }]
  const count = (log, current, isDue = (_) => true) => [...currentDifferences({ log, current, isDue })].length
  expect(count([first, second], [second])).toBe(0)
  expect(count([first, second], [first], (each) => each === first)).toBe(0)
  expect(count([first, second, deletion], [])).toBe(0)
  for (const current of [[], [first], [first, second]]) expect(count([first, second], current)).toBe(1)
  expect(count([first, second, deletion], [second])).toBe(1)
})

it('finds a transaction that Kafka holds in part, or although it was aborted', () => {
  const of = (outcome, events) => [...transactionDifferences(EVENTS, { 'a.0': { outcome, events } })].length
  expect([of('committed', 4), of('unknown', 4), of('committed', 5), of('aborted', 4)]).toEqual([0, 0, 1, 1])
})
