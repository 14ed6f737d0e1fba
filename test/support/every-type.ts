import { array, decimal, enumOf, logical, map, rawWriter, record } from '../formats/avro/helpers.ts'
import { createLake } from './lake.ts'
import { runPython } from './python.ts'

export const ODD_VALUES = [
  ...['A/A', 'B B', 'x:y', '%20', '..', '../../out', 'a+b', 'a=b?c#d', 'é😀', '\\', '\n', '\0', 'x'.repeat(1000)],
  ...['', null, 'null', '__HIVE_DEFAULT_PARTITION__', 'case', 'CASE'],
]

const fixed = (name, size, more = {}) => ({ type: 'fixed', name, size, ...more })
const byName = (names, typeOf) => names.map((name) => [name.replaceAll('-', '_'), typeOf(name)])
const timestamps = ['millis', 'micros', 'nanos'].flatMap((unit) => [`timestamp-${unit}`, `local-timestamp-${unit}`])

const EVERY_TYPE = Object.fromEntries([
  ...byName(['boolean', 'int', 'long', 'float', 'double', 'string', 'bytes'], (name) => ['null', name]),
  ...byName(['date', 'time-millis'], (name) => logical('int', name)),
  ...byName(['time-micros', ...timestamps], (name) => logical('long', name)),
  ...[9, 18, 38, 64].map((precision) => [`decimal${precision}`, decimal(precision, 2)]),
  ...Object.entries({
    nothing: 'null',
    kind: enumOf('ABC'),
    digest: fixed('Digest', 3),
    uuid: fixed('Uuid', 16, { logicalType: 'uuid' }),
    duration: fixed('Duration', 12, { logicalType: 'duration' }),
    items: array(['null', record('Item', { sku: 'string', sizes: array('int') })]),
    prices: map(decimal(20, 4)),
    either: ['null', 'long', 'string', 'Item'],
    mark: ['null', record('Mark', {})],
    chain: record('Link', { next: ['null', 'Link'] }),
  }),
])

/** A lake whose table has a column of every type, and odd partition values; and its rows, as its usual reader has them. */
export async function landEveryType(dataset = {}, create = createLake) {
  const partitionBy = [{ type: 'identity', source: 'odd' }, { type: 'date' }]
  const lake = await create({ dataset: { partitionBy, headers: true, ...dataset } })
  const bodies = await runPython(
    `from random import Random
from avro_random import *
rng, encode = Random(1), encoder(input)
print(json.dumps([encode(random_value(rng, linked(input))).hex() for _ in range(100)]))`,
    record('Event', EVERY_TYPE),
  )
  const event = rawWriter(lake, record('Event', { odd: ['null', 'string'], ...EVERY_TYPE }))
  lake.send(
    bodies.map((hex, at) => {
      const odd = ODD_VALUES[at % ODD_VALUES.length]
      const value = event(...(odd === null ? [0] : [1, odd]), Buffer.from(hex, 'hex'))
      return { value, timestamp: at, headers: [{ key: 'trace', value: Buffer.of(at) }] }
    }),
  )
  await lake.catchUp()
  return { lake, rows: await lake.rows() }
}

export const byOffset = (rows) => rows.sort((a, b) => a._offset - b._offset)
