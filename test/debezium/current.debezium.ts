import { expect, it } from 'vitest'
import { ICEBERG_READERS } from '../support/catalog.ts'
import { readTable, runPython } from '../support/python.ts'
import { usePipeline } from './pipeline.ts'

const PARTITIONS = 3
const UNAVAILABLE = '__debezium_unavailable_value'

const DATASETS = [
  { name: 'avro', converter: 'avro' },
  { name: 'json', converter: 'json' },
  { name: 'schemaless', converter: 'schemaless' },
  { name: 'rewritten', converter: 'avro', deletes: 'rewrite' },
  { name: 'iceberg', converter: 'avro', format: 'iceberg' },
].map(({ deletes, ...dataset }) => ({
  ...dataset,
  current: { name: `${dataset.name}_now`, changes: 'debezium', deletes },
}))

/** By column, its type and a value that depends on `id` and is too large for Postgres to keep in the row. */
const words = (word: string, count: number) => `array(SELECT ${word} FROM generate_series(id, id + ${count}) n)`
const text = `array_to_string(${words('md5(n::text)', 70)}, '')`
const LARGE = {
  note: ['text', text],
  photo: ['bytea', `${text}::bytea`],
  details: ['jsonb', `jsonb_build_object('text', ${text})`],
  tags: ['text[]', words('md5(n::text)', 70)],
  scores: ['int[]', words('n::int', 550)],
  owners: ['uuid[]', words('md5(n::text)::uuid', 140)],
}
const large = Object.entries(LARGE)

const insertLarge = (from: number, to: number) =>
  `INSERT INTO orders (id, quantity, ${Object.keys(LARGE)})
   SELECT id, 1, ${large.map(([, [, value]]) => value)} FROM generate_series(${from}, ${to}) id`

const pipeline = usePipeline(
  `CREATE TABLE orders (
     id int PRIMARY KEY, quantity int NOT NULL, spare text, ${large.map(([name, [type]]) => `${name} ${type} STORAGE EXTERNAL`)});
   ${insertLarge(1, 12)};
   INSERT INTO orders (id, quantity, spare) VALUES (13, 13, 'größe 😀'), (14, -14, '')`,
  DATASETS,
  PARTITIONS,
)

const FORMS = {
  bytea: (bytes: string) => `replace(encode(${bytes}, 'base64'), E'\\n', '')`,
}

const byId = (a, b) => a.id - b.id

function readCurrent({ format, current }) {
  if (format !== 'iceberg') return readTable(pipeline.tableAt(current.name), { reader: 'duckdb' })
  const script = 'from iceberg import *\nprint(json.dumps(Place(**input).rows("duckdb")))'
  return runPython(script, pipeline.placeOf(current.name), ICEBERG_READERS)
}

/** Nothing is a letter, each current table holds the rows that Postgres holds, and the audit agrees. */
async function expectMirrors() {
  expect(await pipeline.settle()).toEqual([])
  const wanted = await pipeline.orders(FORMS)
  const names = Object.keys(wanted[0] ?? { id: 0 })
  for (const dataset of DATASETS) {
    const rows = (await readCurrent(dataset)).map((row) => Object.fromEntries(names.map((name) => [name, row[name]])))
    expect.soft(rows.sort(byId), dataset.name).toEqual(wanted)
  }
  await pipeline.sluice('audit')
}

const logOf = (filter: string) => readTable(pipeline.tableAt('avro'), { reader: 'duckdb', filter })

it('holds the snapshot', expectMirrors)

it('follows inserts, updates and deletes', async () => {
  await pipeline.sql(`
    ${insertLarge(20, 22)};
    UPDATE orders SET spare = NULL, quantity = 0 WHERE id = 13;
    DELETE FROM orders WHERE id IN (12, 14, 22);
    INSERT INTO orders (id, quantity) VALUES (14, 140)`)
  await expectMirrors()
})

it('keeps large values that an update leaves alone', async () => {
  await pipeline.sql(`
    UPDATE orders SET quantity = 2 WHERE id IN (1, 2, 3, 4, 20);
    UPDATE orders SET note = reverse(note) WHERE id = 2;
    UPDATE orders SET photo = NULL, tags = '{}' WHERE id = 3;
    UPDATE orders SET quantity = 3 WHERE id IN (2, 3);
    ${insertLarge(23, 23)};
    UPDATE orders SET quantity = 2 WHERE id = 23`)
  await expectMirrors()
  const [{ after }] = await logOf("op = 'u' AND after.id = 1")
  expect(after).toMatchObject({
    note: UNAVAILABLE,
    photo: btoa(UNAVAILABLE),
    details: UNAVAILABLE,
    tags: [UNAVAILABLE],
  })
  expect([after.scores.length, after.owners.length]).toEqual([UNAVAILABLE.length, 1])
})

it('keeps them through a later update too', async () => {
  await pipeline.sql('UPDATE orders SET quantity = 4')
  await expectMirrors()
})

it('moves a row to its new key, with its large values', async () => {
  await pipeline.sql('UPDATE orders SET id = id + 100 WHERE id IN (1, 2, 5, 6, 13)')
  await expectMirrors()
})

it('follows keys that change again, go back, or trade places in one transaction', async () => {
  await pipeline.sql(`
    UPDATE orders SET id = 207 WHERE id = 7; UPDATE orders SET id = 307 WHERE id = 207;
    UPDATE orders SET quantity = 5 WHERE id = 307;
    UPDATE orders SET id = 1 WHERE id = 101;
    UPDATE orders SET id = 0 WHERE id = 8; UPDATE orders SET id = 8 WHERE id = 9; UPDATE orders SET id = 9 WHERE id = 0`)
  await expectMirrors()
})

it('follows transactions that commit in another order than they wrote', async () => {
  const waitFor = (condition: string) =>
    `DO $$ BEGIN WHILE NOT (${condition}) LOOP PERFORM pg_sleep(0.02); END LOOP; END $$`
  await Promise.all([
    pipeline.sql(`
      UPDATE orders SET quantity = 6 WHERE id = 10; SELECT pg_advisory_xact_lock(1);
      ${waitFor('(SELECT quantity = 6 FROM orders WHERE id = 11)')}`),
    pipeline.sql(`
      ${waitFor("EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory')")};
      UPDATE orders SET quantity = 6 WHERE id = 11`),
  ])
  await expectMirrors()
})

it('follows a new column and a dropped one', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ADD paid boolean; UPDATE orders SET paid = true WHERE id IN (1, 3);
    ALTER TABLE orders DROP spare; UPDATE orders SET paid = false WHERE id IN (3, 4)`)
  await expectMirrors()
})

it('follows int to bigint, also in the key', async () => {
  await pipeline.sql(`
    ALTER TABLE orders ALTER id TYPE bigint, ALTER quantity TYPE bigint;
    UPDATE orders SET quantity = 9223372036854775807 WHERE id IN (1, 4);
    UPDATE orders SET id = 4294967296 WHERE id = 10;
    DELETE FROM orders WHERE id = 11`)
  await expectMirrors()
})

it('drops the rows from before a truncate, and keeps those after it', async () => {
  await pipeline.sql(`${insertLarge(30, 35)}; TRUNCATE orders; ${insertLarge(1, 3)}; ${insertLarge(34, 40)}`)
  await expectMirrors()
})

it('is empty after a truncate, and fills again', async () => {
  await pipeline.sql('TRUNCATE orders')
  await expectMirrors()
  await pipeline.sql(insertLarge(1, 30))
  await expectMirrors()
})

/** A step of endless work on 60 keys. Every step updates some, moves one, deletes one and may insert one. */
function churn(step: number) {
  const [moved, target, deleted, inserted] = [7, 11, 13, 17].map((prime, index) => (step * prime + index) % 60)
  return pipeline.sql(`
    UPDATE orders SET quantity = ${step} WHERE id % 10 = ${step % 10};
    UPDATE orders SET note = reverse(note) WHERE id = ${step % 60};
    UPDATE orders SET id = ${target} WHERE id = ${moved} AND NOT EXISTS (SELECT FROM orders WHERE id = ${target});
    DELETE FROM orders WHERE id = ${deleted};
    ${insertLarge(inserted, inserted)} ON CONFLICT DO NOTHING`)
}

it('outlasts kills of Sluice, and of Connect, which sends changes again', async () => {
  let step = 0
  /** The work goes on up to the kill, so that Connect has sent changes since it last stored its offsets. */
  async function killUnderChurn(killed: string) {
    const wanted = `after.quantity > ${step + 10} AND after.quantity < 1e9`
    let hasLanded = false
    async function keepChurning() {
      while (!hasLanded) await churn(++step)
    }
    const landing = pipeline.debezium.until(async () => (await logOf(wanted)).length > 0)
    await Promise.all([keepChurning(), landing.finally(() => (hasLanded = true))])
    await pipeline[killed].restart()
  }
  let changes = []
  // A kill that comes right after Connect has stored its offsets repeats nothing.
  while (new Set(changes).size === changes.length) {
    for (const killed of ['daemon', 'debezium', 'daemon', 'debezium', 'daemon']) await killUnderChurn(killed)
    await expectMirrors()
    changes = (await logOf("op = 'u'")).map(({ source }) => source.lsn)
  }
})
