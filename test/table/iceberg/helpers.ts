import { readdirSync } from 'node:fs'
import { audit, compact, vacuum } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { createIcebergLake } from '../../support/catalog.ts'

export const AGREED = 'print(json.dumps(table.agreed_rows()))'

/** A lake with the events 0, 1, 2 and so on, each in a commit of its own. `land` adds more. */
export async function lakeOf(count, { dataset = {}, ...options } = {}) {
  const lake = await createIcebergLake({
    dataset: { batch: { maxEvents: 1 }, maintenance: false, ...dataset },
    ...options,
  })
  const event = lake.writer(record('Event', { id: 'int', note: 'string' }))
  let next = 0
  async function land(more = 1) {
    lake.send(Array.from({ length: more }, () => event({ id: next, note: `note ${next++}` })))
    await lake.catchUp()
  }
  if (count > 0) await land(count)
  return Object.assign(lake, { land, ids: async () => (await lake.rows()).map(({ id }) => Number(id)) })
}

export const compactNow = async (lake) => (await compact(lake.config(), { apply: true })).tables[0]

export const vacuumNow = async (lake, options = {}) =>
  (await vacuum(lake.config(), { apply: true, retention: 0, force: true, ...options })).tables[0]

export const auditOf = async (lake, options = {}) =>
  (await audit(lake.config(), { broker: lake.source, ...options })).datasets[0]

export const filesIn = (lake, pattern) =>
  readdirSync(lake.location(), { recursive: true }).filter((path) => pattern.test(path))

/** Commits as another engine would. */
export async function alter(lake, updates, name = 'events') {
  const url = `${lake.json.catalog.url}/v1/namespaces/${lake.namespace}/tables/${name}`
  const body = JSON.stringify({ requirements: [], updates }).replace(/(snapshot-id":)"(\d+)"/g, '$1$2')
  const reply = await fetch(url, { method: 'POST', body, headers: { 'content-type': 'application/json' } })
  if (!reply.ok) throw new Error(await reply.text())
}

/** Gives the table the fields that `change` makes of its own. */
export async function alterColumns(lake, change) {
  const metadata = await lake.metadata()
  const { fields } = metadata.schemas.find((schema) => schema['schema-id'] === metadata['current-schema-id'])
  const schema = { type: 'struct', 'schema-id': 99, fields: change(fields, metadata['last-column-id'] + 1) }
  await alter(lake, [
    { action: 'add-schema', schema },
    { action: 'set-current-schema', 'schema-id': -1 },
  ])
}

export const transformsOf = ({ 'partition-specs': specs, 'default-spec-id': id }) =>
  specs.find((spec) => spec['spec-id'] === id).fields.map(({ transform }) => transform)
