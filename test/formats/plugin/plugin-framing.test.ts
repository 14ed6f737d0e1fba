import { describe, expect, it } from 'vitest'
import { encodeValue } from '../../../src/formats/avro/encode.ts'
import { parseSchema } from '../../../src/formats/avro/parse-schema.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { array, body, double, float, land, logical, map, record } from '../avro/helpers.ts'

const PARSER = `
export default ({ options: { schema, isAsync } }) => {
  let outage = true
  function parse({ value }) {
    const text = value.toString()
    if (text === 'refuse') {
      const mark = Symbol.for('kafka-sluice.NonRecoverableEventError')
      throw Object.assign(new Error('not for me'), { [mark]: true, code: 'MALFORMED_BODY' })
    }
    if (text.includes('flaky') && outage) {
      outage = false
      throw new Error('the key service is down')
    }
    return text.startsWith('{') ? { schema, value: JSON.parse(text) } : { schema: JSON.stringify(schema), body: value }
  }
  return { parse: isAsync ? async (event) => parse(event) : parse }
}`

describeWithPython('a parser plugin', () => {
  it.each([false, true])('gives bodies and values, refuses events, and is retried (async: %s)', async (isAsync) => {
    const lake = await createLake()
    const schema = record('Event', { name: 'string', tags: array('int') })
    lake.json.datasets[0].parser = { module: lake.file('parser.mjs', PARSER), options: { schema, isAsync } }
    const json = (value) => Buffer.from(JSON.stringify(value))
    const { fields, causes } = await land(lake, [
      body('body', 1, 5, 0),
      json({ name: 'value', tags: [1, 2] }),
      Buffer.from('refuse'),
      json({ name: 'x', tags: ['one'] }),
      body('cut', 1),
      null,
      json({ name: 'flaky', tags: [] }),
    ])
    expect(fields).toEqual([
      { name: 'body', tags: ['5'] },
      { name: 'value', tags: ['1', '2'] },
      { name: null, tags: null },
      { name: 'flaky', tags: [] },
    ])
    expect(causes).toEqual([
      '2 MALFORMED_BODY -: not for me',
      '3 SCHEMA_MISMATCH tags[]: the value is not a valid int',
      expect.stringMatching(/^4 MALFORMED_BODY tags: /),
    ])
  })
})

describe("a parser plugin's value", () => {
  const encode = (schema, value) => encodeValue(parseSchema(JSON.stringify(schema)), value)
  const [a, b] = [record('A', { a: ['null', 'int'] }), record('B', { b: 'int' })]

  it.each([
    ['a bigint', 'long', 2n ** 63n - 1n, body(2n ** 63n - 1n)],
    ['a Date', logical('long', 'timestamp-micros'), new Date(5), body(5000)],
    ['a Map', map('int'), new Map([['k', 1]]), body(1, 'k', 1, 0)],
    ['an array with holes', array(['null', 'int']), Object.assign([], { 1: 5 }), body(2, 0, 1, 5, 0)],
    ['a wrapped branch', ['int', 'long'], { long: 1 }, body(1, 1)],
    ['a number that a float would round', ['float', 'double'], 0.1, body(1, double(0.1))],
    ['a number that a float holds', ['float', 'double'], 0.5, body(0, float(0.5))],
    ['the record of a union that has its fields', [a, b], { b: 1 }, body(1, 1)],
    ['a map rather than a record that lacks its keys', [a, map('int')], { k: 1 }, body(1, 1, 'k', 1, 0)],
  ])('may be %s', (_, schema, value, bytes) => {
    expect(encode(schema, value)).toEqual(bytes)
  })

  it.each([
    ['an integer that has been rounded', 'long', 2 ** 53 + 2],
    ['an int that is too large', 'int', 2 ** 31],
    ['half a surrogate pair', 'string', '\ud83d'],
    ['a key with half a surrogate pair', map('int'), { '\ud83d': 1 }],
    ['a Set in place of a map', map('int'), new Set([1])],
    ['a promise that was not awaited', a, Promise.resolve({ a: 1 })],
    ['a number beyond a float', 'float', 1e300],
    ['a Map in place of a record', a, new Map([['a', 1]])],
  ])('is refused if it is %s', (_, schema, value) => {
    expect(() => encode(schema, value)).toThrow(/is not a valid/)
  })
})
