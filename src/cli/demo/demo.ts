import { once } from 'node:events'
import { mkdtemp, writeFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { constants, tmpdir } from 'node:os'
import { join } from 'node:path'
import { parquetReadObjects } from 'hyparquet'
import { loadConfig } from '../../config/load.ts'
import { openLake } from '../../lake/lake.ts'
import { readLetters } from '../../letters/read.ts'
import { FAULTS, ORDER_SCHEMA, UNKNOWN_SCHEMA_ID } from './orders.ts'
import { killAtFirstCommit, LOOPBACK, runNode } from './processes.ts'
import { type DemoEvent, type DemoTopic, demoEvents, openTopic, SLUICE, TOPIC } from './topic.ts'

/** The events do not fill their last batch, so the kill always finds some that are not committed. */
const BATCH = { maxEvents: 5000, maxAge: '1h' }

interface Stage {
  folder: string
  registryUrl: string
  /** What the registry holds, by id. */
  schemas: [number, object][]
  events: DemoEvent[]
  topic: DemoTopic
}

/** Tells the story in a new temporary folder, which stays so that the table can be queried. */
export async function runDemo(withKafka: boolean): Promise<void> {
  // Leaving by `exit` ends the processes that the demo has started.
  for (const name of ['SIGINT', 'SIGTERM'] as const)
    process.once(name, () => process.exit(128 + constants.signals[name]))
  const folder = await mkdtemp(join(tmpdir(), 'sluice-demo-'))
  const registry = await startDemoRegistry()
  let topic: DemoTopic | undefined
  try {
    const events = demoEvents(registry)
    topic = await openTopic(events, folder, withKafka)
    await tell({ folder, registryUrl: registry.url, schemas: registry.schemas(), events, topic })
  } finally {
    registry.stop()
    await topic?.stop()
  }
}

async function tell(stage: Stage): Promise<void> {
  const { folder, events, topic } = stage
  const say = console.log
  const table = join(folder, 'lake', TOPIC)
  const show = (text: string) => say(text.trimEnd().replace(/^(?=.)/gm, '   '))
  const sluice = async (command: string) =>
    show(`$ sluice ${command}\n${await runNode([SLUICE, ...command.split(' ')], folder)}`)
  async function count({ isComplete }: { isComplete: boolean }) {
    const { rows, letters, missing, doubled } = await takeCensus(folder, events)
    show(
      `In the table's files: ${rows} rows, ${letters} letters, ${missing} ${isComplete ? 'lost' : 'still to come'}, ${doubled} doubled.`,
    )
    if (doubled > 0 || (isComplete && missing > 0)) throw new Error(`${table} does not hold each event exactly once`)
  }

  say(`\n1. The topic "${TOPIC}" holds ${events.length} events. ${FAULTS.length} are bad, each in its own way.`)
  await configure(stage)

  say('\n2. The daemon starts, and is killed with work in hand.')
  show(`$ sluice run &\n$ kill -9 ${await killAtFirstCommit(topic.daemon, folder)}`)
  await count({ isComplete: false })

  say('\n3. It starts again, from the offsets in the table.')
  show('$ sluice run --until-caught-up')
  await runNode([...topic.daemon, '--until-caught-up'], folder)
  await count({ isComplete: true })

  say('\n4. Each bad event is a dead letter, with its bytes and its cause.')
  await sluice('dlq list')
  await sluice('dlq show --cause MALFORMED_BODY --partition 1')

  say(
    `\n5. The registry lacks the schema ${UNKNOWN_SCHEMA_ID}. The fix is to name its file in schemaOverrides, and to replay.`,
  )
  await configure(stage, [[UNKNOWN_SCHEMA_ID, ORDER_SCHEMA]])
  await sluice(`dlq replay --schema-id ${UNKNOWN_SCHEMA_ID} --yes`)
  await count({ isComplete: true })

  say('\n6. The audit accounts for every offset.')
  await sluice('audit')

  say(`\nThe table is ${table}. Any Delta reader can query it:`)
  show(`DuckDB: SELECT status, count(*) FROM delta_scan('${table.replaceAll("'", "''")}') GROUP BY status;`)
  show(`Python: deltalake.DeltaTable(${JSON.stringify(table)}).to_pyarrow_table()`)
  // Broker and registry end with the demo, so the config that stays needs neither.
  await configure({ folder }, [...stage.schemas, [UNKNOWN_SCHEMA_ID, ORDER_SCHEMA]])
  say(`The other letters are still there. In ${folder}, try sluice dlq summary, or sluice console.`)
  say('Delete that folder when you are done.')
}

async function configure(
  { folder, registryUrl, topic }: Partial<Stage> & { folder: string },
  overrides: [id: number, schema: object][] = [],
): Promise<void> {
  for (const [id, schema] of overrides) await writeFile(join(folder, `${id}.avsc`), JSON.stringify(schema, null, 2))
  const schemaOverrides = Object.fromEntries(overrides.map(([id]) => [id, `${id}.avsc`]))
  const config = {
    kafka: topic?.kafka,
    schemaRegistry: registryUrl && { url: registryUrl },
    store: { url: 'lake' },
    datasets: [{ name: TOPIC, topics: [TOPIC], key: 'string', batch: BATCH, schemaOverrides }],
  }
  await writeFile(join(folder, 'sluice.json'), JSON.stringify(config, null, 2))
}

/** Looks for each event's key in the table's Parquet files and letters. */
async function takeCensus(folder: string, events: DemoEvent[]) {
  const [dataset] = await (await openLake(await loadConfig(join(folder, 'sluice.json')))).datasets()
  const table = await dataset.open()
  const keys: string[] = []
  for (const name of table.files.keys()) {
    const file = new Uint8Array((await table.store.get(name)) ?? []).buffer
    for (const { _key } of await parquetReadObjects({ file, columns: ['_key'] })) keys.push(_key)
  }
  const rows = keys.length
  for await (const { key } of readLetters(table, await dataset.letters(table)))
    keys.push(Buffer.from(key ?? '', 'base64').toString())
  const found = new Set(keys)
  const missing = events.filter(({ key }) => !found.has(key.toString())).length
  return { rows, letters: keys.length - rows, missing, doubled: keys.length - found.size }
}

/** As much of a schema registry as the demo asks for, on loopback. Each subject has one schema. */
async function startDemoRegistry() {
  const entries: { id: number; subject: string; version: number; schema: string }[] = []

  function answer(path: string): [status: number, body: unknown] {
    if (path === '/subjects') return [200, entries.map(({ subject }) => subject)]
    const [, kind, name] = /^\/(schemas\/ids|subjects)\/([^/?]+)/.exec(path) ?? []
    const found = entries.find(({ id, subject }) => name === (kind === 'subjects' ? subject : String(id)))
    return found ? [200, found] : [404, { error_code: kind === 'subjects' ? 40401 : 40403, message: 'Not found' }]
  }

  const server = createServer((request, response) => {
    const [status, body] = answer(request.url ?? '')
    response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body))
  })
  await once(server.listen(0, LOOPBACK), 'listening')
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    register: (subject: string, schema: object) =>
      entries.push({ id: entries.length + 1, subject, version: 1, schema: JSON.stringify(schema) }),
    schemas: () => entries.map(({ id, schema }): [number, object] => [id, JSON.parse(schema)]),
    stop: () => server.close().closeAllConnections(),
  }
}
