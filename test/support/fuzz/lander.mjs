// A thread that lands cases with one build's sink, between a partition and a store in memory.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { parentPort, workerData } from 'node:worker_threads'

const load = (path) => import(pathToFileURL(join(workerData.checkout, 'dist', `${path}.js`)))
const { parseConfig } = await load('config/load')
const { openLake } = await load('lake/lake')
const { readLetters } = await load('letters/read')
const { ingestFiles } = await load('operations/ingest/ingest')
const { DatasetSink } = await load('sink/dataset-sink')
const { MemoryPartition } = await load('sources/memory')
const { MemoryStore } = await load('store/memory')

const TOPIC = 'events'
const bytesOf = (text) => (text === null ? null : Buffer.from(text, 'base64'))

/** The sink would log a trap and try again, which could hide it. */
function strictLog(fail) {
  const complain = (details, message) => fail(new Error(`${message}: ${details.err?.stack ?? JSON.stringify(details)}`))
  const log = { debug() {}, info() {}, warn() {}, error: complain, child: () => log }
  return log
}

function lookupOf(schemas) {
  const schemaOf = (id) => (typeof schemas[id] === 'string' ? { text: schemas[id], references: [] } : schemas[id])
  return {
    find: async ({ id }) => (id in schemas ? { kind: 'found', ...schemaOf(id) } : { kind: 'unknown' }),
    latest: async () => schemaOf(1),
  }
}

async function landEvents(options, plan) {
  const events = plan.events.map(([key, value, headers, timestamp]) => ({
    key: bytesOf(key),
    value: bytesOf(value),
    headers: headers.map(([name, value]) => ({ rawKey: bytesOf(name), value: bytesOf(value) })),
    timestamp,
  }))
  const partition = new MemoryPartition(TOPIC, 0, 'fuzz')
  partition.sliceSize = plan.sliceSize
  partition.append(plan.order.map((index) => events[index]))
  const sink = new DatasetSink({ ...options, until: () => plan.order.length }, () => void sink.close().catch(() => {}))
  sink.assign([partition])
  await sink.done
  for (const { hold } of sink.holds) throw new Error(`the sink is held: ${hold.error}`)
  return [TOPIC]
}

/** One at a time, as the first writer of a field decides its column. */
async function landFiles(dataset, options, paths) {
  const topics = []
  for (const path of paths) {
    const { files, problems } = await ingestFiles(dataset, options, { paths: [path] })
    for (const { message } of problems) throw new Error(`ingest failed: ${message}`)
    topics.push(files[0].topic)
  }
  return topics
}

/** Leaves the data files end to end in `<output>.bin`, and all else in `<output>.json`. */
async function land({ folder, output }, fail) {
  const plan = JSON.parse(readFileSync(join(folder, 'case.json'), 'utf8'))
  if (plan.pinned) writeFileSync(join(folder, 'pinned.avsc'), plan.pinned)
  const json = {
    store: { url: 'unused' },
    bufferMemory: plan.bufferMemory,
    // The cases judge each value by the first type of its column.
    datasets: [
      {
        name: TOPIC,
        topics: [TOPIC],
        maintenance: { widen: false },
        ...plan.dataset,
        ...(plan.pinned && { schema: 'pinned.avsc' }),
      },
    ],
  }
  const config = parseConfig(json, folder)
  const lake = await openLake(config, {
    store: new MemoryStore(),
    lookup: lookupOf(plan.schemas),
    log: strictLog(fail),
  })
  const dataset = lake.dataset(config.datasets[0])
  const retry = () => ({ delay: (failure) => fail(new Error(`the sink failed: ${JSON.stringify(failure)}`)) ?? null })
  const options = { ...(await dataset.sinkOptions()), retry }
  const topics = await (plan.files.length > 0 ? landFiles(dataset, options, plan.files) : landEvents(options, plan))

  const table = await dataset.open()
  const letters = []
  for await (const letter of readLetters(table, await dataset.letters(table))) letters.push(letter)
  const files = Array.from(table.files.values(), ({ size, partitionValues }) => ({ size, partitionValues }))
  writeFileSync(
    `${output}.bin`,
    Buffer.concat(await Promise.all([...table.files.keys()].map((path) => table.store.get(path)))),
  )
  writeFileSync(`${output}.json`, JSON.stringify({ schema: table.schema, topics, files, letters }))
}

parentPort.on('message', async (request) => {
  await new Promise((resolve, reject) => void land(request, reject).then(resolve, reject))
  parentPort.postMessage('landed')
})
