import type { Config, DatasetConfig } from '../config/load.ts'
import { homeTableName, recordTableName } from '../config/routing.ts'
import type { Capacity } from '../core/capacity/capacity.ts'
import { systemClock as clock } from '../core/clock.ts'
import { ConfigError, messageOf, NonRecoverableEventError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { thisNode } from '../core/node.ts'
import type { EntityParser } from '../core/parser.ts'
import { type RetryLevel, retryPlan } from '../core/retry.ts'
import type { SchemaLookup } from '../core/schema-lookup.ts'
import { partitioningProblem } from '../engine/partitioning.ts'
import type { EventType } from '../formats/format.ts'
import { Layout, type RowShape } from '../formats/layout.ts'

import { createSchemaLookup } from '../formats/registry/lookup.ts'
import { SchemaCache } from '../formats/schema-cache.ts'
import { SchemaResolver } from '../formats/schema-resolver.ts'
import { WriterSchema } from '../formats/writer-schema.ts'
import type { SinkOptions } from '../sink/options.ts'
import { openStore } from '../store/open.ts'
import type { Store } from '../store/store.ts'
import { Table } from '../table/table.ts'
import { loadCapacity } from './capacity.ts'
import { externalStore } from './letter-store.ts'
import { buildPlugin, loadDatasetRetry, loadRetryLevel, withMethods } from './plugins.ts'
import { loadPolicy } from './policies.ts'
import { readSchemaFile, readSchemaFiles } from './schema-files.ts'
import { loadRegistryAccess } from './security.ts'
import { listTables } from './tables.ts'

/** What all datasets of a process share. */
export interface Shared {
  config: Config
  log: Log
  store: Store
  capacity: Capacity
  lookup: SchemaLookup
  fingerprints: Map<string, EventType>
}

/** @param threads how many threads share `bufferMemory` */
export async function loadShared(config: Config, log: Log, threads = 1): Promise<Shared> {
  const { schemaRegistry, schemas } = config
  return {
    config,
    log,
    store: await openStore(config.store.url, config.store),
    capacity: await loadCapacity(config, log, threads),
    lookup: createSchemaLookup({
      registry: schemaRegistry && (await loadRegistryAccess(schemaRegistry, log)),
      allowedUrls: schemas.allowedUrls,
    }),
    fingerprints: await readSchemaFiles(schemas.files, 'schemas.files'),
  }
}

/** A dataset of the config, with its files read and its plugins loaded. */
export interface Dataset {
  config: DatasetConfig
  /** For the sink of the table that holds this topic's offsets. */
  sinkOptions(topic: string): SinkOptions
}

/** Whatever is wrong with the dataset's files or plugins is a `ConfigError` now, not a surprise later. */
export async function loadDataset(shared: Shared, config: DatasetConfig): Promise<Dataset> {
  const key = `datasets[${shared.config.datasets.indexOf(config)}]`
  const context = { dataset: config.name, log: shared.log.child({ dataset: config.name }) }
  const shape = await loadShape(config, key)
  const policy = await loadPolicy(config.failurePolicy, `${key}.failurePolicy`)
  const letterStore = await externalStore(shared.config, config)
  const parsing = await loadParsing(config.parser, context, `${key}.parser`)

  const overrides = new Map<string, EventType>()
  for (const [id, file] of Object.entries(config.schemaOverrides)) {
    overrides.set(id, await readSchemaFile(file, `${key}.schemaOverrides.${id}`))
  }
  const pinned = shape.pinned ? [[shape.pinned.type.fingerprint(), shape.pinned.type] as const] : []
  const fingerprints = new Map([...pinned, ...shared.fingerprints])

  const { levels } = await loadDatasetRetry(shared.config, config, context.log)
  const topicLevels = new Map<string | undefined, RetryLevel>()
  for (const [index, { name, retry }] of config.topics.entries()) {
    topicLevels.set(name, await loadRetryLevel(retry, context, `${key}.topics[${index}].retry`))
  }

  function sinkOptions(topic: string): SinkOptions {
    const name = homeTableName(config.name, topic)
    const log = shared.log.child({ dataset: name })
    const notFoundGrace = shared.config.schemaRegistry?.notFoundGrace ?? 0
    const hasOneTopic = config.name.includes('{topic}') || (!config.topicPattern && config.topics.length === 1)
    const cache = new SchemaCache({ overrides, fingerprints })
    const openRecordTable = (record: string) =>
      Table.open(shared.store.child(recordTableName(config.name, topic, record)), { clock, log })
    async function listRecordTables() {
      const tables = await listTables(shared.config, shared.store, config.name)
      const own = tables.filter(({ isHome, home }) => !isHome && home === name)
      return Promise.all(own.map((table) => Table.inspect(shared.store.child(table.name), { clock, log })))
    }
    return {
      name,
      store: shared.store.child(name),
      letterStore,
      ...{
        open: () => Table.open(shared.store.child(name), { clock, log }),
        state: shared.store.child(name).child('_sluice'),
      },
      rows: {
        ...parsing,
        shape,
        skipTombstones: config.tombstones === 'skip',
        compression: config.compression,
        memory: shared.capacity.memory.rows,
        resolver: new SchemaResolver({ lookup: shared.lookup, cache, notFoundGrace, hasOneTopic, clock }),
        openRecordTable: config.name.includes('{record}') ? openRecordTable : undefined,
        listRecordTables,
      },
      policy,
      modules: { parser: moduleOf(config.parser), policy: moduleOf(config.failurePolicy) },
      batch: config.batch,
      capacity: shared.capacity,
      retry: (topic) => retryPlan([...levels, topicLevels.get(topic) ?? {}]),
      node: thisNode,
      clock,
      log,
    }
  }
  return { config, sinkOptions }
}

function moduleOf(setting: DatasetConfig['parser' | 'failurePolicy'] | undefined): string | undefined {
  return setting?.type === 'retry' ? moduleOf(setting.then) : setting?.type === 'plugin' ? setting.module : undefined
}

export async function loadShape(
  { schema, unknownFields, key, headers, partitionBy }: DatasetConfig,
  at: string,
): Promise<RowShape> {
  if (schema === undefined) return { key, headers, partitionBy }
  const type = await readSchemaFile(schema, `${at}.schema`)
  const shape = { key, headers, partitionBy, pinned: { type, ignoreUnknownFields: unknownFields === 'ignore' } }
  let layout: Layout
  try {
    layout = Layout.open(null, shape)
  } catch (error) {
    throw new ConfigError(`${at}.schema: ${schema}: ${messageOf(error)}`)
  }
  // An Avro key's fields are known only once a key has been seen.
  const problem = partitioningProblem(partitionBy, layout.buffer.tree, key !== 'avro')
  if (problem) throw new ConfigError(`${at}.${problem}`)
  return shape
}

async function loadParsing(config: DatasetConfig['parser'], context: { dataset: string; log: Log }, key: string) {
  if (config.type === 'plugin') {
    const parserContext = { ...context, NonRecoverableEventError }
    const plugin = withMethods((await buildPlugin(config, parserContext, key)) as EntityParser, ['parse'], key)
    return { parser: plugin, parserName: `the parser plugin ${config.module}` }
  }
  if (config.writerSchema === undefined) return {}
  const type = await readSchemaFile(config.writerSchema, `${key}.writerSchema`)
  return { writerSchema: new WriterSchema(type) }
}
