import { expect, it } from 'vitest'
import { readTable, runPython } from '../support/python.ts'
import { usePipeline } from './pipeline.ts'

const pipeline = usePipeline(
  `
  CREATE TABLE orders (id int PRIMARY KEY, quantity int, weight real, price numeric(10, 2), note text, spare text);
  ALTER TABLE orders REPLICA IDENTITY FULL;
  INSERT INTO orders VALUES
    (1, 2147483647, 0.1, 99999999.99, 'größe 😀', 'a'),
    (2, -2147483648, 3.4e38, -0.01, '', 'b'),
    (3, NULL, NULL, NULL, NULL, NULL)`,
  [{ name: 'orders', converter: 'avro', key: 'avro' }],
)

const micros = (time: string) =>
  `CASE ${time} WHEN 'infinity' THEN '${2n ** 63n - 1n}' WHEN '-infinity' THEN '${1n - 2n ** 63n}'
   ELSE (extract(epoch FROM ${time}) * 1000000)::bigint::text END`

const FORMS = {
  float4: (value: string) => `${value}::float8`,
  float8: (value: string) => value,
  date: (day: string) => `${day} - date '1970-01-01'`,
  timestamp: micros,
  timestamptz: micros,
  _timestamptz: (times: string) =>
    `CASE WHEN ${times} IS NOT NULL THEN array(SELECT ${micros('item')} FROM unnest(${times}) item) END`,
}

const landed = async () =>
  (await readTable(pipeline.tableAt('orders'), { reader: 'delta-rs' })).sort((a, b) => a._offset - b._offset)

/** Debezium gives a renamed column no alias, so the rows from before have it under its old name. */
const formerNames = new Map()

/** Nothing is a letter, and the last change of each key is the row that Postgres holds. */
async function expectMirror() {
  expect(await pipeline.settle()).toEqual([])
  const wanted = await pipeline.orders(FORMS)
  const latest = new Map((await landed()).map(({ _key, after }) => [_key.id, after]))
  const cell = (row, name) => [name, row[name] ?? row[formerNames.get(name)] ?? null]
  const rows = [...latest.values()].filter(Boolean).sort((a, b) => a.id - b.id)
  expect(rows.map((row) => Object.fromEntries(Object.keys(wanted[0]).map((name) => cell(row, name))))).toEqual(wanted)
}

async function expectTypes(types: Record<string, string>) {
  const images = await runPython(
    `from deltalake import DeltaTable
fields = json.loads(DeltaTable(input).schema().to_json())['fields']
images = [field['type']['fields'] for field in fields if field['name'] in ('before', 'after')]
print(json.dumps([{field['name']: field['type'] for field in image} for image in images]))`,
    pipeline.tableAt('orders'),
  )
  expect(images).toMatchObject([types, types])
}

it('lands the snapshot, and then inserts, updates and deletes', async () => {
  await expectMirror()
  await pipeline.sql(`
    INSERT INTO orders VALUES (4, 4, 19.99, 19.99, 'four', 'd'), (5, 5, 1e-45, 0, 'five', 'e');
    UPDATE orders SET quantity = 3 WHERE id = 3;
    DELETE FROM orders WHERE id = 4`)
  await expectMirror()
  await expectTypes({ weight: 'float', price: 'decimal(10,2)' })
  expect((await landed()).find(({ op }) => op === 'd').before).toMatchObject({ id: '4', price: '19.99' })
})

it('follows a new column', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ADD COLUMN paid boolean;
    INSERT INTO orders (id, paid) VALUES (6, true);
    UPDATE orders SET paid = false WHERE id = 3`)
  await expectMirror()
})

it('follows a dropped column, and keeps its values', async () => {
  await pipeline.sql(`ALTER TABLE orders DROP COLUMN spare; INSERT INTO orders (id, note) VALUES (7, 'seven')`)
  await expectMirror()
  const rows = await landed()
  expect([rows[0].after.spare, rows.at(-1).after.spare]).toEqual(['a', null])
})

it('follows a renamed column', async () => {
  await pipeline.sql(`
    ALTER TABLE orders RENAME COLUMN note TO remark;
    INSERT INTO orders (id, remark) VALUES (8, 'eight');
    UPDATE orders SET remark = 'changed' WHERE id = 7`)
  formerNames.set('remark', 'note')
  await expectMirror()
})

it('lands times, their infinities, and numbers of any size', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ADD placed timestamptz, ADD due timestamp, ADD visits timestamptz[], ADD rate numeric;
    INSERT INTO orders (id, placed, due, visits, rate) VALUES
      (20, '2026-03-01 10:00:00.123456+05:45', '2026-03-01 10:00:00.123456', '{2026-03-01 10:00+01, NULL}', 1.5),
      (21, '1969-12-31 23:59:59.999999Z', '1969-12-31 23:59:59.999999', '{}', -0.000000000000000000000000000000000000000001),
      (22, 'infinity', 'infinity', NULL, 123456789012345678901234567890123456789012345678901234567890.5),
      (23, '-infinity', '-infinity', NULL, 0),
      (24, '0044-03-15 12:00Z BC', '0044-03-15 12:00 BC', NULL, 1e30),
      (25, '12345-01-01 00:00Z', '9999-12-31 23:59:59.999999', NULL, NULL)`)
  await expectMirror()
  await expectTypes({ placed: 'timestamp', due: 'timestamp_ntz', rate: 'string' })
  const filter = `after.placed < timestamptz '1970-01-01 00:00:00Z'`
  const early = await readTable(pipeline.tableAt('orders'), { reader: 'duckdb', filter })
  expect(early.map(({ after }) => after.id).sort()).toEqual(['21', '23', '24'])
})

it('lands dates, and times in milliseconds', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ADD day date, ADD sent timestamp(3);
    INSERT INTO orders (id, day, sent) VALUES
      (30, '2026-03-01', '2026-03-01 10:00:00.123'), (31, '0044-03-15 BC', 'infinity'), (32, NULL, '-infinity')`)
  await expectMirror()
})

it('follows int to bigint, also in the key', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ALTER id TYPE bigint, ALTER quantity TYPE bigint;
    INSERT INTO orders (id, quantity) VALUES (9, 9223372036854775807), (4294967296, -9007199254740993)`)
  await expectMirror()
  await expectTypes({ id: 'long', quantity: 'long' })
})

it('follows real to double precision', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ALTER weight TYPE double precision;
    INSERT INTO orders (id, weight) VALUES (10, 19.99), (11, 1.7e308);
    UPDATE orders SET weight = 0.1 WHERE id = 3`)
  await expectMirror()
  await expectTypes({ weight: 'double' })
})

it('follows a wider numeric', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ALTER price TYPE numeric(24, 4);
    INSERT INTO orders (id, price) VALUES (12, 99999999999999999999.9999), (13, -0.0001);
    UPDATE orders SET price = 1.2345 WHERE id = 5`)
  await expectMirror()
  await expectTypes({ price: 'decimal(24,4)' })
})
