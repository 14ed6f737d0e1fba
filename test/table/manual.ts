import { readFileSync } from 'node:fs'
import { record } from '../formats/avro/helpers.ts'
import { createLake } from '../support/lake.ts'

const MANUAL = readFileSync(new URL('../../docs/engines.md', import.meta.url), 'utf8')

/** A table for the manual's queries; `example` gives the code under a heading, and `expected` is what each must find. */
export async function manualLake() {
  const lake = await createLake()
  const order = lake.writer(record('Order', { customer: record('Customer', { name: 'string' }) }))
  const at = (date) => (name) => ({ value: name && order({ customer: { name } }), timestamp: Date.parse(date) })
  lake.send([...['Bo', 'Cy'].map(at('2026-02-27')), ...['Ada', 'Bo', null, 'Ada'].map(at('2026-03-03'))])
  await lake.catchUp()
  return {
    example: (heading) =>
      MANUAL.split(`### ${heading}\n`)[1]
        .split(/^```.*$/m)[1]
        .replace('/data/lake/orders', lake.path()),
    expected: [
      { name: 'Ada', orders: '2' },
      { name: 'Bo', orders: '1' },
    ],
  }
}
