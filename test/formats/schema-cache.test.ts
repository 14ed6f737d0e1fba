import { expect, it } from 'vitest'
import { avro } from '../../src/formats/formats.ts'
import { keyOf, SchemaCache } from '../../src/formats/schema-cache.ts'

const found = (text) => ({ kind: 'found', text, references: [] })
const documented = (length) => found(JSON.stringify({ type: 'int', doc: 'x'.repeat(length) }))

it('counts the URLs that events name against its size', () => {
  const cache = new SchemaCache()
  const refs = Array.from({ length: 40 }, (_, n) => ({ kind: 'url', url: `${n}`.padEnd(1_000_000, 'x') }))
  for (const ref of refs) cache.learn(ref, { kind: 'unusable', reason: 'not allowed' })
  expect(refs.filter((ref) => cache.get(keyOf(ref)))).toHaveLength(33)
  expect(cache.get(keyOf(refs[39]))).toBeDefined()
})

it('shares a schema between subjects only if it is the same', () => {
  const cache = new SchemaCache()
  for (const [subject, text] of Object.entries({ a: '"int"', b: '"int"', c: '"long"' }))
    cache.learn({ kind: 'id', id: 1, subject }, found(text))
  expect(cache.get(1, 'b')).toBe(cache.get(1, 'a'))
  expect(['a', 'c', 'd'].map((subject) => cache.get(1, subject)?.type.description)).toEqual(['int', 'long', undefined])
})

it('lets an override win over what the registry says of its id', () => {
  const cache = new SchemaCache({ overrides: new Map([['1', avro.parse('"long"')]]) })
  cache.learn({ kind: 'id', id: 1, subject: 'a' }, found('"int"'))
  expect(cache.get(1, 'a').type.description).toBe('long')
})

it('keeps the texts of more schemas than it keeps parsed', () => {
  const cache = new SchemaCache()
  const ids = Array.from({ length: 30 }, (_, id) => id)
  for (const id of ids) cache.learn({ kind: 'id', id }, documented(1 << 20))
  const [first, second] = [ids.map((id) => cache.get(id)), ids.map((id) => cache.get(id))]
  expect(second.map(({ id }) => Number(id))).toEqual(ids)
  expect(second.filter((schema) => first.includes(schema)).length).toBeLessThan(15)
})

it('misses seldom when one schema too many is used in turn', () => {
  const cache = new SchemaCache()
  const answer = documented(100_000)
  const fitting = Math.floor((32 << 20) / 100_600)
  let misses = 0
  for (let turn = 0; turn < 4 * (fitting + 1); turn++) {
    const id = turn % (fitting + 1)
    if (cache.get(id)) continue
    misses++
    cache.learn({ kind: 'id', id }, answer)
  }
  expect(misses).toBeGreaterThan(fitting + 1)
  expect(misses).toBeLessThan(fitting * 1.5)
})
