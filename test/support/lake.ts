import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import avro from 'avsc'
import { pino } from 'pino'
import { onTestFinished } from 'vitest'
import { startRegistry } from '../../sandbox/registry.mjs'
import { parseConfig } from '../../src/config/load.ts'
import { runDaemon } from '../../src/daemon/daemon.ts'
import { Dataset, Lake } from '../../src/lake/lake.ts'
import { letterStore } from '../../src/letters/location.ts'
import { readLetters } from '../../src/letters/read.ts'
import { MemorySource } from '../../src/sources/memory.ts'
import { LocalStore } from '../../src/store/local.ts'
import { readTable } from './python.ts'

/** A registry's framing around a body. */
export function framed(id: number, body: Uint8Array): Buffer {
  const prefix = Buffer.alloc(5)
  prefix.writeInt32BE(id, 1)
  return Buffer.concat([prefix, body])
}

/**
 * The real daemon in this process, between a source in memory and a folder that lasts as long as the test. Unless
 * `dataset` says otherwise, the topic "events" lands in the table "events". `config` adds top-level keys.
 */
export async function createLake({ dataset = {}, config = {}, partitions = 1 } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-'))
  const registry = await startRegistry()
  const source = new MemorySource()
  const logs = []
  const log = pino({ level: 'debug' }, { write: (line) => logs.push(JSON.parse(line)) })
  const stops = []
  onTestFinished(async () => {
    await Promise.allSettled(stops.map((stop) => stop()))
    await registry.stop()
    rmSync(folder, { recursive: true, force: true })
  })

  const lake = {
    folder,
    registry,
    source,
    logs,
    log,
    topic: source.createTopic('events', partitions),
    /** May be changed between runs. */
    json: {
      schemaRegistry: { url: registry.url, notFoundGrace: '0s' },
      store: { url: 'lake' },
      retry: { backoff: { type: 'periodic', interval: '10ms' } },
      datasets: [{ name: 'events', ...('topicPattern' in dataset ? {} : { topics: ['events'] }), ...dataset }],
      ...config,
    },
    config: () => parseConfig(lake.json, folder),
    path: (table = 'events') => join(folder, 'lake', table),
    /** A path in the side state of a table to which something has been written. */
    statePath: (path = '', table = 'events') =>
      join(lake.path('_sluice/tables'), readFileSync(join(lake.path(table), '_sluice/state'), 'utf8'), path),
    /** Writes a file beside the config, and returns its path. */
    file(name, content) {
      // A daemon that is starting may be reading the one before.
      const draft = join(folder, '.draft')
      writeFileSync(draft, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content))
      renameSync(draft, join(folder, name))
      return join(folder, name)
    },
    /** Registers a schema, and returns a function that encodes and frames a value of it. */
    writer(schema, subject = 'events-value') {
      const id = registry.register(subject, schema)
      const type = avro.Type.forSchema(schema)
      return Object.assign((value) => framed(id, type.toBuffer(value)), { id })
    },
    /** Takes values or whole messages. */
    send(messages, partition = 0) {
      lake.topic[partition].append(
        messages.map((each) => (each === null || Buffer.isBuffer(each) ? { value: each } : each)),
      )
    },
    /** Runs until `stop`. */
    start(options = {}) {
      const controller = new AbortController()
      const done = runDaemon(lake.config(), { log, source, signal: controller.signal, ...options })
      const stop = () => {
        controller.abort()
        return done
      }
      stops.push(stop)
      return { done, stop }
    },
    catchUp: () => lake.start({ untilCaughtUp: true }).done,
    /** The table of that name, as the lake opens it, whether or not the config has it. */
    at(name = 'events') {
      const config = lake.config()
      return new Dataset(new Lake(config, { store: new LocalStore(lake.path('')), log }), name, config.datasets[0])
    },
    table: (name?) => lake.at(name).open(),
    /** As another reader sees them, in offset order. */
    async rows({ table = undefined, reader = 'delta-rs', ...options } = {}) {
      const rows = await readTable(lake.path(table), { reader, ...options })
      return rows.sort((a, b) => a._partition - b._partition || a._epoch - b._epoch || a._offset - b._offset)
    },
    async letters(name?) {
      const table = await lake.table(name)
      const letters = []
      for await (const letter of readLetters(table, letterStore(table).store)) letters.push(letter)
      return letters
    },
  }
  return lake
}
