import { expect, it } from 'vitest'
import { seededRandom } from '../../sources/kafka/batches.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, land, map, record } from '../avro/helpers.ts'
import { hashOf, ruledLake } from './helpers.ts'

const nullable = (type) => ['null', type]
const TAGS = nullable(map(nullable('string')))
const ITEM = record('Item', { name: nullable('string'), note: nullable('string'), tags: TAGS })
const ROW = record('Row', { bot: 'boolean', tags: TAGS, items: array(nullable(array(nullable(ITEM)))) })
const PATHS = ['tags', 'tags.a', 'tags.b', 'items.name', 'items.tags', 'items.tags.a', 'items.tags.c']

/** What should land, by the plain reading of the rules. Undefined for what is dropped. */
function expected(value, fields, path = '', outer = 'keep') {
  const action = fields[path] ?? outer
  const isWanted = Object.keys(fields).some((each) => each.startsWith(`${path}.`) && fields[each] !== 'drop')
  if (action === 'drop' && !isWanted) return undefined
  if (Array.isArray(value)) return value.map((item) => expected(item, fields, path, action))
  if (typeof value === 'string') return action === 'hash' ? hashOf(value) : value
  if (typeof value !== 'object' || value === null) return value
  const entries = Object.entries(value)
    .map(([name, each]) => [name, expected(each, fields, path ? `${path}.${name}` : name, action)])
    .filter(([, each]) => each !== undefined)
  return path.endsWith('tags') ? entries : Object.fromEntries(entries)
}

describeWithPython('random rules', () => {
  it.each([1, 2, 3, 4])(
    'land what a plain reading gives, among failed and skipped events, for seed %i',
    async (seed) => {
      const random = seededRandom(seed * 7919)
      const maybe = (make) => (random(5) === 0 ? null : make())
      const some = (make) => Array.from({ length: random(4) }, make)
      const text = () => maybe(() => 'é'.repeat(random(40)) + random(50))
      const tags = () => maybe(() => Object.fromEntries(some(() => ['abcd'[random(4)], text()])))
      const item = () => maybe(() => ({ name: text(), note: text(), tags: tags() }))
      const fields = Object.fromEntries(PATHS.map((path) => [path, ['drop', 'hash', 'keep'][random(3)]]))
      const lake = await ruledLake({
        fields,
        skip: [{ field: 'bot', equals: true }],
        partitionBy: [{ type: 'hash', source: '_offset', buckets: 3, name: 'part' }],
      })
      const write = lake.writer(ROW)
      const values = Array.from({ length: 2000 }, () => ({
        bot: random(6) === 0,
        tags: tags(),
        items: some(() => maybe(() => some(item))),
      }))
      const isCut = values.map(() => random(30) === 0)
      const landed = await land(
        lake,
        values.map((value, at) => write(value).subarray(0, isCut[at] ? -1 : undefined)),
      )
      expect(landed.fields.map(({ part, ...row }) => row)).toEqual(
        values.filter(({ bot }, at) => !bot && !isCut[at]).map((value) => expected(value, fields)),
      )
    },
  )
})
