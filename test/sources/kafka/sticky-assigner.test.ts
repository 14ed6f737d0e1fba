import { expect, it } from 'vitest'
import { assignSticky } from '../../../src/sources/kafka/group/sticky-assigner.ts'
import { seededRandom } from './batches.ts'

const member = (id, topics, owned = new Map(), generation = 1) => ({
  id,
  topics: new Map(Object.entries(topics)),
  owned,
  generation,
})
const names = (assignment) => [...assignment].flatMap(([topic, indexes]) => indexes.map((index) => `${topic}/${index}`))

it('moves only what a new member needs', () => {
  const before = assignSticky(['a', 'b'].map((id) => member(id, { t: 12 })))
  const after = assignSticky(['a', 'b', 'c'].map((id) => member(id, { t: 12 }, before.get(id))))
  expect([...after.values()].map((assignment) => names(assignment).length)).toEqual([4, 4, 4])
  for (const id of ['a', 'b']) expect(names(before.get(id))).toEqual(expect.arrayContaining(names(after.get(id))))
})

it('prefers the claim of the later generation', () => {
  const claim = new Map([['t', [0]]])
  const result = assignSticky([member('a', { t: 2 }, claim, 1), member('b', { t: 2 }, claim, 2)])
  expect([names(result.get('a')), names(result.get('b'))]).toEqual([['t/1'], ['t/0']])
})

it('gives every partition to exactly one member that knows it, and then leaves it there', () => {
  const random = seededRandom(2)
  for (let round = 0; round < 200; round++) {
    const members = Array.from({ length: 1 + random(5) }, (_, id) =>
      member(
        `${id}`,
        Object.fromEntries(['x', 'y', 'z'].filter(() => random(3)).map((topic) => [topic, 5 + random(2)])),
      ),
    )
    const known = ({ topics }) => names([...topics].map(([topic, count]) => [topic, [...Array(count).keys()]]))
    const result = assignSticky(members)
    expect([...result.values()].flatMap(names).sort()).toEqual([...new Set(members.flatMap(known))].sort())
    for (const one of members) expect(known(one)).toEqual(expect.arrayContaining(names(result.get(one.id))))
    expect(assignSticky(members.map((one) => ({ ...one, owned: result.get(one.id) })))).toEqual(result)
  }
})

it('gives a newcomer a part of each topic', () => {
  const topics = new Map(Object.entries({ busy: 4, quiet: 4 }))
  const owned = new Map([...topics.keys()].map((topic) => [topic, [0, 1, 2, 3]]))
  const members = [
    { id: 'old', topics, owned, generation: 1 },
    { id: 'new', topics, owned: new Map(), generation: -1 },
  ]
  expect(Object.fromEntries(assignSticky(members).get('new'))).toEqual({ busy: [2, 3], quiet: [2, 3] })
})
