import { type Config, type DatasetConfig, datasetKey } from '../config/load.ts'
import type { Clock } from '../core/clock.ts'
import { ConfigError, messageOf, NonRecoverableEventError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { EntityParser } from '../core/parser.ts'
import type { SchemaLookup } from '../core/schema-lookup.ts'
import { partitioningProblem } from '../engine/partitioning.ts'
import { takesBareKeys } from '../formats/changes/change-shape.ts'
import type { EventType } from '../formats/format.ts'
import type { ValueOptions } from '../formats/framing.ts'
import { Layout, type RowShape } from '../formats/layout.ts'
import { createSchemaLookup } from '../formats/registry/lookup.ts'
import { FieldRules } from '../formats/rules/field-rules.ts'
import { SchemaCache } from '../formats/schema-cache.ts'
import { SchemaResolver } from '../formats/schema-resolver.ts'
import { WriterSchema } from '../formats/writer-schema.ts'
import { TRAITS } from '../table/formats.ts'
import { buildPlugin, withMethods } from './plugins.ts'
import { loadPolicy, loadRetries } from './policies.ts'
import { readAnySchemaFile, readMessage, readSchemaFile, readSchemaFiles } from './schema-files.ts'
import { loadRegistryAccess } from './security.ts'

/** Where all datasets of a process find their schemas. */
export interface Schemas {
  lookup: SchemaLookup
  fingerprints: Map<string, EventType>
}

export async function loadSchemas(
  { schemaRegistry, schemas }: Config,
  log: Log,
  lookup?: SchemaLookup,
): Promise<Schemas> {
  lookup ??= createSchemaLookup({
    registry: schemaRegistry && (await loadRegistryAccess(schemaRegistry, log)),
    allowedUrls: schemas.allowedUrls,
  })
  return { lookup, fingerprints: await readSchemaFiles(schemas.files, 'schemas.files') }
}

/** An entry of the config, with its files read and its plugins loaded. */
export async function loadSettings(config: Config, dataset: DatasetConfig, schemas: Schemas, log: Log) {
  const key = datasetKey(config, dataset)
  const context = { dataset: dataset.name, log: log.child({ dataset: dataset.name }) }
  const shape = await loadShape(config, dataset)
  const policy = await loadPolicy(dataset.failurePolicy, `${key}.failurePolicy`)
  const { bareKey, message, ...parsing } = await loadParsing(dataset.parser, context, `${key}.parser`)
  const hasProtoFile = dataset.parser.type === 'protobuf' && dataset.parser.file !== undefined
  const dialect = {
    flavor: 'confluent',
    ...config.schemaRegistry,
    message,
    idsGoFirst: hasProtoFile && !!config.schemaRegistry,
    hasPlainKeys: takesBareKeys(dataset.current),
  } as const

  const overrides = new Map<string, EventType>()
  for (const [id, file] of Object.entries(dataset.schemaOverrides)) {
    overrides.set(id, await readAnySchemaFile(file, `${key}.schemaOverrides.${id}`))
  }
  const pinned = shape.pinned ? [[shape.pinned.type.fingerprint(), shape.pinned.type] as const] : []
  const fingerprints = new Map([...pinned, ...schemas.fingerprints])
  const hasOneTopic = dataset.name.includes('{topic}') || (!dataset.topicPattern && dataset.topics.length === 1)

  const retry = await (await loadRetries(config, dataset, context.log)).forTopics()

  return {
    /** Whatever decides a row's content. Each sink has a resolver of its own. */
    rowSettings: (resolving: { notFoundGrace: number; clock: Clock }) => ({
      ...parsing,
      shape,
      skipTombstones: dataset.tombstones === 'skip',
      compression: dataset.compression,
      log: context.log,
      resolver: new SchemaResolver({
        ...resolving,
        lookup: schemas.lookup,
        cache: new SchemaCache({ overrides, fingerprints, bareKey, dialect }),
        expectsNoIds: hasProtoFile || dataset.parser.type === 'json',
        hasOneTopic,
        hasRegistry: !!config.schemaRegistry,
      }),
    }),
    policy,
    modules: { parser: moduleOf(dataset.parser), policy: moduleOf(dataset.failurePolicy) },
    batch: dataset.batch,
    retry,
  }
}

function moduleOf(setting: DatasetConfig['parser' | 'failurePolicy'] | undefined): string | undefined {
  return setting?.type === 'retry' ? moduleOf(setting.then) : setting?.type === 'plugin' ? setting.module : undefined
}

export async function loadShape(config: Config, dataset: DatasetConfig): Promise<RowShape> {
  const { schema, unknownFields, key, headers, addedPrefix, partitionBy, current } = dataset
  const at = datasetKey(config, dataset)
  const rules = FieldRules.of(dataset)
  const json = { ignoresUnknown: unknownFields === 'ignore', keepsConflicts: dataset.typeConflicts === 'keep' }
  const { hidesPartitions, reservedNames } = TRAITS[dataset.format]
  const following = { key, headers, addedPrefix, partitionBy, hidesPartitions, reservedNames, rules, json, current }
  if (schema === undefined) return following
  const type = await readSchemaFile(schema, `${at}.schema`)
  const shape = { ...following, pinned: { type, ignoreUnknownFields: unknownFields === 'ignore' } }
  let layout: Layout
  try {
    layout = Layout.open(null, shape)
  } catch (error) {
    throw new ConfigError(`${at}.schema: ${schema}: ${messageOf(error)}`)
  }
  // A decoded key's fields are known only once a key has been seen.
  const problem =
    layout.ruling?.problemOf('value')?.message ??
    partitioningProblem(partitionBy, layout.buffer.tree, key !== 'decoded')
  if (problem) throw new ConfigError(`${at}.${problem}`)
  return shape
}

type Parsing = Omit<ValueOptions, 'resolver'> & { bareKey?: WriterSchema; message?: string }

async function loadParsing(
  config: DatasetConfig['parser'],
  context: { dataset: string; log: Log },
  key: string,
): Promise<Parsing> {
  if (config.type === 'plugin') {
    const parserContext = { ...context, NonRecoverableEventError }
    const plugin = withMethods((await buildPlugin(config, parserContext, key)) as EntityParser, ['parse'], key)
    return { parser: plugin, parserName: `the parser plugin ${config.module}` }
  }
  if (config.type === 'json') return { takesJson: true }
  if (config.type === 'protobuf') {
    const { file, message, keyMessage } = config
    if (file === undefined) return { message }
    const read = async (name: string | undefined, at: string) =>
      new WriterSchema(await readMessage(file, name, { file: `${key}.file`, name: `${key}.${at}` }))
    return {
      writerSchema: await read(message, 'message'),
      bareKey: keyMessage ? await read(keyMessage, 'keyMessage') : undefined,
    }
  }
  if (config.writerSchema === undefined) return {}
  const type = await readSchemaFile(config.writerSchema, `${key}.writerSchema`)
  return { writerSchema: new WriterSchema(type) }
}
