import avro from 'avsc'
import { parquetReadObjects } from 'hyparquet'
import { soleCapacity } from '../core/capacity/capacity.ts'
import { systemClock as clock } from '../core/clock.ts'
import { CAUSE_CODES, ConfigError, NonRecoverableEventError } from '../core/errors.ts'
import type { Event } from '../core/event.ts'
import { type Log, silentLog } from '../core/log.ts'
import type { EntityParser, EntityParserBuilder, SchemaJson } from '../core/parser.ts'
import type { FailurePolicy, FailurePolicyBuilder } from '../core/policy.ts'
import type { RetryPlan } from '../core/retry.ts'
import type { SchemaAnswer, SchemaLookup, SchemaRef, SchemaText } from '../core/schema-lookup.ts'
import { addedNames } from '../engine/added-columns.ts'
import { avro as avroFormat, parseSchema } from '../formats/formats.ts'
import { SchemaAwaited } from '../formats/plugin/plugin-call.ts'
import { FieldRules, type RuleSettings } from '../formats/rules/field-rules.ts'
import { SchemaCache } from '../formats/schema-cache.ts'
import { SchemaResolver } from '../formats/schema-resolver.ts'
import { schemaOfText } from '../formats/schema-text.ts'
import { withMethods } from '../lake/plugins.ts'
import { letterStore } from '../letters/location.ts'
import { readLetters } from '../letters/read.ts'
import type { Letter } from '../letters/stored-letter.ts'
import { SavePolicy } from '../sink/built-in-policies.ts'
import { DatasetSink } from '../sink/dataset-sink.ts'
import type { PolicyBuilder, SinkOptions } from '../sink/options.ts'
import { MemoryPartition } from '../sources/memory.ts'
import { MemoryStore } from '../store/memory.ts'
import { noTallies, readPositions, type Tallies } from '../table/positions.ts'
import { SLUICE_FOLDER } from '../table/side-paths.ts'
import { Table } from '../table/table.ts'
import { type ReplayReport, replayInto } from '../tasks/replay/replay.ts'
import type { LetterTransform } from '../tasks/replay/transform.ts'

export interface TestSinkOptions<PolicyOptions, ParserOptions>
  extends Pick<RuleSettings, 'fields' | 'skip' | 'hashKey'> {
  /** A policy module's default export. Default: `save`. */
  policy?: FailurePolicyBuilder<PolicyOptions>
  policyOptions?: PolicyOptions
  /** A parser module's default export. Default: the built-in parser. */
  parser?: EntityParserBuilder<ParserOptions>
  parserOptions?: ParserOptions
  /** Pins the dataset. */
  schema?: SchemaJson
  /** What the added columns' names start with. Default: `_`. */
  addedPrefix?: string
  /** Ends a batch after so many events. Default: a run is one batch. */
  maxEvents?: number
  /** Also the dataset's name. Default: `events`. */
  topic?: string
  log?: Log
}

/** A value, which is a tombstone if null, or a whole event. */
export type TestEvent = Buffer | null | Partial<Pick<Event, 'key' | 'value' | 'headers'> & { timestamp: number }>

export interface TestRun {
  /** `held`: the policy's builder threw; or the parser failed, and only the events before that one were committed. */
  outcome: 'committed' | 'rolled-back' | 'held'
  /** The first thing that a plugin threw, or else why the partition is held. */
  error?: unknown
  /** Every call that the policy got, in order. */
  calls: PolicyCall[]
}

/** After a throw from `handle` the next run may try at once. Any other failure parks, which ends the run. */
const RETRY: RetryPlan = { delay: ({ code }) => (CAUSE_CODES.some((cause) => cause === code) ? 0 : null) }

/** The real sink between one partition and a table, both in memory, for testing a policy, a parser or a transform. */
export class TestSink<PolicyOptions = Record<string, unknown>, ParserOptions = Record<string, unknown>> {
  private readonly store = new MemoryStore()
  private readonly registry = new TestRegistry()
  private readonly source: MemoryPartition
  private readonly log: Log
  private parser: EntityParser | undefined

  constructor(private readonly options: TestSinkOptions<PolicyOptions, ParserOptions> = {}) {
    this.source = new MemoryPartition(options.topic ?? 'events', 0, 'test')
    this.log = options.log ?? silentLog
  }

  /** Registers a schema. Returns a function that encodes a value of it as a registry's serializer would. */
  writer(schema: SchemaJson): (value: unknown) => Buffer {
    return this.registry.writer(schema)
  }

  /** Appends to the partition. Nothing is read until the next run. */
  send(...events: TestEvent[]): void {
    this.source.append(events.map((event) => (event === null || Buffer.isBuffer(event) ? { value: event } : event)))
  }

  /** One life of the policy: reads from the table's offset to the end and commits, unless something throws first. */
  commit(): Promise<TestRun> {
    return this.run(false)
  }

  /** The same, but the first batch is lost after the policy's `sync`. The next run reads its events again. */
  rollBack(): Promise<TestRun> {
    return this.run(true)
  }

  /** Replays all letters, each through the transform if there is one. Rejects if that throws. */
  replay(transform?: LetterTransform): Promise<ReplayReport> {
    const dataset = {
      sinkOptions: () => this.sinkOptions(new Recorder(), false),
      open: () => this.table(),
      letters: async (table: Table) => letterStore(table).store,
      isByRecord: false,
    }
    return replayInto(dataset, { filter: {}, transform })
  }

  /** The committed rows, in offset order. */
  async rows(): Promise<Record<string, unknown>[]> {
    const rows = []
    for (const path of (await this.table()).files.keys()) {
      const file = new Uint8Array((await this.store.get(path)) as Buffer).buffer
      rows.push(await parquetReadObjects({ file, utf8: false }))
    }
    const { offset } = addedNames(this.options.addedPrefix)
    return rows.flat().sort((a, b) => Number(a[offset] - b[offset]))
  }

  /** The committed letters, in offset order. */
  async letters(): Promise<Letter[]> {
    const table = await this.table()
    const letters = []
    for await (const letter of readLetters(table, letterStore(table).store)) letters.push(letter)
    return letters
  }

  /** The next offset to read, and what became of the events before it. */
  async position(): Promise<Tallies & { next: number }> {
    const [position] = readPositions(await this.table()).values()
    return { next: position?.next ?? 0, ...(position?.tallies ?? noTallies()) }
  }

  private table(): Promise<Table> {
    return Table.open(this.store, { clock, log: this.log })
  }

  private async run(failsAfterSync: boolean): Promise<TestRun> {
    const recorder = new Recorder()
    const options = await this.sinkOptions(recorder, failsAfterSync)
    const { end } = await this.source.range()
    let isRolledBack = false
    // A rollback closes the sink at once, before it can try again.
    const close = () => void sink.close().catch(() => {})
    const rolledBack = () => {
      isRolledBack = true
      close()
    }
    const sink: DatasetSink = new DatasetSink({ ...options, until: () => end, rolledBack }, close)
    sink.assign([this.source])
    await sink.done.catch((error) =>
      isRolledBack && !(error instanceof ConfigError) ? undefined : Promise.reject(error),
    )
    const { calls, errors } = recorder
    if (isRolledBack) return { outcome: 'rolled-back', error: errors[0], calls }
    const [held] = sink.holds
    return held
      ? { outcome: 'held', error: errors[0] ?? new Error(held.hold.error), calls }
      : { outcome: 'committed', calls }
  }

  private async sinkOptions(recorder: Recorder, failsAfterSync: boolean): Promise<SinkOptions> {
    const { store, log, registry } = this
    const { policy, policyOptions = {}, parser, parserOptions = {}, schema, addedPrefix, maxEvents } = this.options
    const name = this.source.topic
    const context = { options: parserOptions as ParserOptions, dataset: name, log, NonRecoverableEventError }
    this.parser ??= parser && withMethods(await parser(context), ['parse'], 'parser')
    const pinned =
      schema === undefined ? undefined : { type: avroFormat.parse(schemaText(schema)), ignoreUnknownFields: false }
    const capacity = soleCapacity()
    return {
      ...{ name, store, capacity, clock, log, node: 'test' },
      state: store.child(SLUICE_FOLDER),
      open: () => this.table(),
      rows: {
        shape: {
          pinned,
          key: 'bytes',
          headers: false,
          addedPrefix,
          partitionBy: [],
          rules: FieldRules.of({ hashKey: 'test', ...this.options }),
        },
        parser: this.parser && recorder.parser(this.parser),
        resolver: new SchemaResolver({ lookup: registry, cache: new SchemaCache(), notFoundGrace: 0, clock }),
        memory: capacity.memory.rows,
        skipTombstones: false,
        compression: 'none',
      },
      policy: recorder.policy(
        (context) =>
          policy ? policy({ ...context, options: policyOptions as PolicyOptions }) : new SavePolicy(context),
        failsAfterSync,
      ),
      batch: { maxAge: Infinity, maxBytes: Infinity, maxEvents },
      retry: () => RETRY,
    }
  }
}

const schemaText = (schema: SchemaJson) => (typeof schema === 'string' ? schema : JSON.stringify(schema))

/** A registry in memory. Ids count from 1, and the first schema is that of the topic's subject. */
class TestRegistry implements SchemaLookup {
  private readonly schemas: SchemaText[] = []

  writer(schema: SchemaJson): (value: unknown) => Buffer {
    const registered = schemaOfText(schemaText(schema))
    const { format, text } = registered
    const type = format === 'avro' ? avro.Type.forSchema(JSON.parse(text)) : parseSchema(registered)
    // A further zero names a Protobuf file's first message.
    const prefix = Buffer.alloc(format === 'protobuf' ? 6 : 5)
    prefix.writeInt32BE(this.schemas.push(registered), 1)
    return (value) => Buffer.concat([prefix, type instanceof avro.Type ? type.toBuffer(value) : type.encode(value)])
  }

  async find(ref: SchemaRef): Promise<SchemaAnswer> {
    const schema = ref.kind === 'id' && this.schemas[ref.id - 1]
    return schema ? { kind: 'found', ...schema } : { kind: 'unknown' }
  }

  async latest(): Promise<SchemaText | null> {
    return this.schemas[0] ?? null
  }
}

type PolicyCall = 'build' | keyof FailurePolicy

/** Stands between the sink and the plugins for one run, and notes what passes. */
class Recorder {
  readonly calls: PolicyCall[] = []
  readonly errors: unknown[] = []

  /** @param failsAfterSync fails the batch once the policy has done its part, as a refused commit would */
  policy(build: PolicyBuilder, failsAfterSync: boolean): PolicyBuilder {
    return async (context) => {
      const built = await this.watch('build', () => build(context))
      const policy = withMethods(built, ['handle', 'sync', 'close'], 'policy')
      return {
        handle: (event, cause) => this.watch('handle', () => policy.handle(event, cause)),
        sync: async () => {
          await this.watch('sync', () => policy.sync())
          if (failsAfterSync) throw new Error('the test asked for a rollback')
        },
        close: () => this.watch('close', () => policy.close()),
      }
    }
  }

  parser(parser: EntityParser): EntityParser {
    return {
      parse: async (event, tools) => {
        try {
          return await parser.parse(event, tools)
        } catch (error) {
          if (!(error instanceof NonRecoverableEventError || error instanceof SchemaAwaited)) this.errors.push(error)
          throw error
        }
      },
    }
  }

  private async watch<T>(call: PolicyCall, work: () => T | Promise<T>): Promise<T> {
    this.calls.push(call)
    try {
      return await work()
    } catch (error) {
      this.errors.push(error)
      throw error
    }
  }
}
