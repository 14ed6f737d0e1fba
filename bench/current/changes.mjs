// A seeded stream of upserts. The first changes give each key its row, in a scattered order, and the others hit keys
// uniformly. A row is its key's `id`, the number of its `change`, and the fields of a flat event.
import { existsSync } from 'node:fs'
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { deserialize, serialize } from 'node:v8'
import avro from 'avsc'
import pLimit from 'p-limit'
import { connectBroker, produce } from '../broker-socket.mjs'
import { createTopics } from '../flow/topics.mjs'
import { RecordBatch } from '../record-batch.mjs'
import { digest } from '../tools.mjs'
import { click } from '../workloads/events.mjs'
import { emptyTally, eventsOf, generate } from '../workloads/generate.mjs'
import { findWorkload } from '../workloads/index.mjs'
import { below, seeded } from '../workloads/values.mjs'

const PARTITIONS = 4
/** Flat events are used round and round: making each anew would take far longer than landing it. */
const MOST_EVENTS = 1_000_003
/** A prime above any count of keys, so that its multiples reach each key once. */
const SCATTER = 2_654_435_761
const FIRST_TIME = Date.UTC(2026, 2, 1)
const WIRE_HEADER_BYTES = 5
const LONG = avro.Type.forSchema('long')
const SENT_AT_ONCE = 4
const LOADED_AT_ONCE = 500_000

export const SCHEMA = {
  ...click.type,
  fields: [{ name: 'id', type: 'long' }, { name: 'change', type: 'long' }, ...click.type.fields],
}

/** The key of each change. */
function drawIds(keys, changes) {
  const random = seeded(19)
  const ids = new Uint32Array(changes)
  for (let change = 0, next = 0; change < changes; change++, next = (next + SCATTER) % keys) {
    ids[change] = change < keys ? next : below(random, keys)
  }
  return ids
}

/** The last change of each key. */
function newestOf(ids, keys) {
  const newest = new Uint32Array(keys)
  for (let change = 0; change < ids.length; change++) newest[ids[change]] = change
  return newest
}

/** Gives the record batches of a range of changes, each as `[partition, bytes]`. */
function packer(ids, schemaId) {
  const workload = { ...findWorkload('flat'), events: Math.min(MOST_EVENTS, ids.length) }
  const flat = [...generate(workload, [schemaId], emptyTally())].flatMap((chunk) =>
    Array.from(eventsOf(chunk), ({ value }) => value),
  )
  const open = Array.from({ length: PARTITIONS }, () => new RecordBatch({ codec: 'none', batchEvents: 1000 }))
  const [key, value] = [Buffer.alloc(16), Buffer.alloc(4096)]
  flat[0].copy(value, 0, 0, WIRE_HEADER_BYTES)
  return (from, to, isWanted = () => true) => {
    const packed = []
    for (let change = from; change < to; change++) {
      if (!isWanted(change)) continue
      const [id, event] = [ids[change], flat[change % flat.length]]
      const start = LONG.encode(change, value, LONG.encode(id, value, WIRE_HEADER_BYTES))
      const batch = open[id % PARTITIONS]
      batch.add({
        time: FIRST_TIME + change,
        key: key.subarray(0, key.latin1Write(`${id}`)),
        value: value.subarray(0, start + event.copy(value, start, WIRE_HEADER_BYTES)),
      })
      if (batch.isFull) packed.push([id % PARTITIONS, batch.take()])
    }
    return [...packed, ...open.flatMap((batch, partition) => (batch.count > 0 ? [[partition, batch.take()]] : []))]
  }
}

/** Cuts a range of changes into smaller ones, each as `[from, to]`. */
export const rangesOf = (start, end, size) =>
  Array.from({ length: Math.ceil((end - start) / size) }, (_, index) => [
    start + index * size,
    Math.min(end, start + (index + 1) * size),
  ])

/** Makes a topic for the changes. With `keep`, their record batches stay in that folder and are made only once. */
export async function openChanges(stage, topic, { keys, changes, keep }) {
  async function create(name) {
    await createTopics(stage, [name], PARTITIONS)
    return stage.registry.register(`${name}-value`, SCHEMA)
  }
  const schemaId = await create(topic)
  const ids = drawIds(keys, changes)
  const newest = newestOf(ids, keys)
  const rows = Math.min(keys, changes)
  let packing

  function make(from, to, isWanted) {
    packing ??= packer(ids, schemaId)
    return packing(from, to, isWanted)
  }

  async function kept(from, to) {
    const folder = join(keep, `changes-${digest(JSON.stringify([keys, changes, schemaId, SCHEMA]))}`)
    const file = join(folder, `${from}-${to}`)
    if (!existsSync(file)) {
      await mkdir(folder, { recursive: true })
      await writeFile(`${file}.new`, serialize(make(from, to)))
      await rename(`${file}.new`, file)
    }
    return deserialize(await readFile(file))
  }

  async function send(name, batches) {
    // A broker takes one connection's requests in order.
    const socket = connectBroker(stage.broker)
    await pLimit(SENT_AT_ONCE)
      .map(batches, (batch) => produce(socket, name, [batch]))
      .finally(() => socket.close())
  }

  const pack = keep ? kept : make
  return {
    topic,
    /** What a right table holds. The sum of its changes' numbers is reached only if each key has its newest. */
    model: { rows, keys: rows, changeSum: newest.reduce((sum, change) => sum + change, 0) },
    /** Gives the record batches of a range of changes, for `send`. */
    pack,
    send: (batches) => send(topic, batches),
    async sendFirst(count) {
      for (const range of rangesOf(0, count, LOADED_AT_ONCE)) await send(topic, await pack(...range))
    },
    /** Makes another topic, with only the last change of each key. */
    async copyNewest(name) {
      await create(name)
      const isNewest = (change) => newest[ids[change]] === change
      for (const range of rangesOf(0, changes, LOADED_AT_ONCE)) await send(name, make(...range, isNewest))
    },
  }
}
