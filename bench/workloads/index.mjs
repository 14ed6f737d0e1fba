import { readFileSync } from 'node:fs'
import { basename } from 'node:path'
import * as events from './events.mjs'
import { fromSchema } from './from-schema.mjs'

// A hundred flat events are about one batch of the Java producer's default size.
const DEFAULTS = {
  format: 'AVRO',
  versions: [events.click],
  events: 4_000_000,
  partitions: 4,
  batchEvents: 100,
  codec: 'none',
}

/**
 * `versions` are the writer schemas, oldest first, which events use at random. `badShare` of events are damaged.
 * Sluice hashes the field `hashed`. With a `fileCodec`, the events are in a container file, and Sluice runs alone.
 */
export const WORKLOADS = {
  flat: { events: 8_000_000 },
  tiny: { versions: [events.reading], events: 16_000_000, batchEvents: 400 },
  nested: { versions: [events.order], events: 1_000_000, batchEvents: 16 },
  wide: { versions: [events.sparse], events: 1_000_000, batchEvents: 20 },
  large: { versions: [events.document], events: 10_000, batchEvents: 1 },
  'non-ascii': { versions: [events.multilingual] },
  unique: { versions: [events.span] },
  'batch-1': { batchEvents: 1, events: 2_000_000 },
  'batch-1000': { batchEvents: 1000 },
  lz4: { codec: 'lz4' },
  zstd: { codec: 'zstd' },
  hourly: { partitionBy: { type: 'hour', source: 'event_time' } },
  '1000-way': { partitionBy: { type: 'identity', source: 'tenant' } },
  '16-buckets': { partitionBy: { type: 'hash', source: 'user_id', buckets: 16 }, events: 8_000_000 },
  '200-buckets': { partitionBy: { type: 'hash', source: 'user_id', buckets: 200 }, events: 8_000_000 },
  versions: { versions: events.clickVersions },
  bad: { badShare: 0.01 },
  hashed: { hashed: 'event_id', events: 8_000_000 },
  'protobuf-flat': { format: 'PROTOBUF', events: 8_000_000 },
  'protobuf-nested': { format: 'PROTOBUF', versions: [events.order], events: 1_000_000, batchEvents: 16 },
  'protobuf-wide': { format: 'PROTOBUF', versions: [events.sparse], events: 1_000_000, batchEvents: 40 },
  'json-flat': { format: 'JSON', batchEvents: 40 },
  'json-nested': { format: 'JSON', versions: [events.order], events: 1_000_000, batchEvents: 8 },
  'json-wide': { format: 'JSON', versions: [events.sparse], events: 1_000_000, batchEvents: 20 },
  file: { fileCodec: 'null', events: 8_000_000 },
  'file-snappy': { fileCodec: 'snappy', events: 8_000_000 },
}

/** `name` is one of WORKLOADS, or the path of an .avsc file. */
export function findWorkload(name) {
  if (name.endsWith('.avsc')) {
    const schema = JSON.parse(new TextDecoder().decode(readFileSync(name)))
    const versions = [fromSchema(schema)]
    return { ...DEFAULTS, source: name, name: basename(name), versions, wrapUnions: true, mostBytes: 6e8 }
  }
  if (!Object.hasOwn(WORKLOADS, name)) {
    throw new Error(
      `No workload "${name}". Give an .avsc file, "all", or some of: ${Object.keys(WORKLOADS).join(', ')}`,
    )
  }
  return { ...DEFAULTS, source: name, name, ...WORKLOADS[name] }
}
