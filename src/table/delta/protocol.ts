import { DAY } from '../../core/clock.ts'
import type { ColumnType, Field, StructType } from '../../engine/types.ts'
import type { Protocol } from './actions.ts'

/** The features that each writer version below 7 brings with it. */
const LEGACY_FEATURES = [
  [],
  [],
  ['appendOnly', 'invariants'],
  ['checkConstraints'],
  ['changeDataFeed', 'generatedColumns'],
  ['columnMapping'],
  ['identityColumns'],
]
/** Features under which Sluice finds the table's rows in its files, unless a property that is checked below says otherwise. */
const READABLE_FEATURES = new Set([
  'columnMapping',
  'deletionVectors',
  'timestampNtz',
  'typeWidening',
  'vacuumProtocolCheck',
])
/** Features that whole-file appends satisfy, or that bind a writer only through a property or column that is checked. */
const WRITABLE_FEATURES = new Set([...LEGACY_FEATURES.flat(), ...READABLE_FEATURES, 'checkpointProtection'])
const COLUMN_RULES = /^delta\.(invariants|generationExpression|identity\.)/

/** With it, other engines leave older marks out of their checkpoints. */
export const MARK_RETENTION = 'delta.setTransactionRetentionDuration'

/** What would make Sluice misread this table's rows or marks, if anything. */
export function unreadableBy(protocol: Protocol, properties: Record<string, string>): string | undefined {
  const { 'delta.columnMapping.mode': mapping = 'none' } = properties
  if (protocol.minReaderVersion > 3) return describeVersions(protocol)
  if (mapping !== 'none') return 'the property delta.columnMapping.mode'
  return featuresBeyond(READABLE_FEATURES, protocol.readerFeatures)
}

/** What Sluice cannot honour when it writes to a table that it can read, if anything. */
export function unwritableBy(protocol: Protocol, schema: StructType, properties: Record<string, string>) {
  if (protocol.minWriterVersion > 7) return describeVersions(protocol)
  const features = featuresBeyond(WRITABLE_FEATURES, protocol.writerFeatures)
  if (features) return features
  for (const key of Object.keys(properties)) {
    if (key === MARK_RETENTION) return `the property ${key}, which lets offsets expire`
    if (key.startsWith('delta.constraints.')) return `the CHECK constraint ${key}`
  }
  for (const { name, nullable, metadata } of columnsOf(schema)) {
    if (!nullable) return `NOT NULL on the column ${name}`
    const rule = Object.keys(metadata ?? {}).find((key) => COLUMN_RULES.test(key))
    if (rule) return `${rule} on the column ${name}`
  }
  return undefined
}

/** After `DROP FEATURE`, the log before this version may be cleaned up only all at once. */
export function protectedVersion(protocol: Protocol | null, properties: Record<string, string>): number {
  if (!protocol?.writerFeatures?.includes('checkpointProtection')) return 0
  const version = Number(properties['delta.requireCheckpointProtectionBeforeVersion'] ?? 0)
  return Number.isNaN(version) ? Infinity : version
}

const describeVersions = (protocol: Protocol) => `protocol (${protocol.minReaderVersion},${protocol.minWriterVersion})`

function featuresBeyond(known: Set<string>, named: string[] | undefined): string | undefined {
  const features = named?.filter((name) => !known.has(name)) ?? []
  return features.length > 0 ? `the table feature${features.length > 1 ? 's' : ''} ${features.join(', ')}` : undefined
}

/** The lowest protocol that allows the schema, vectors if need be, and all that `current` does; `current` if that is enough. */
export function protocolFor(schema: StructType, current: Protocol | null, hasVectors = false): Protocol {
  const protocol = current ?? { minReaderVersion: 1, minWriterVersion: 2 }
  const needsNtz = [...columnsOf(schema)].some(({ type }) => type === 'timestamp_ntz')
  const withNtz = needsNtz ? withFeature(protocol, 'timestampNtz') : protocol
  return hasVectors ? withFeature(withNtz, 'deletionVectors') : withNtz
}

function withFeature(protocol: Protocol, feature: string): Protocol {
  if (protocol.writerFeatures?.includes(feature)) return protocol
  const readerFeatures = protocol.readerFeatures ?? (protocol.minReaderVersion === 2 ? ['columnMapping'] : [])
  const writerFeatures = protocol.writerFeatures ?? LEGACY_FEATURES.slice(0, protocol.minWriterVersion + 1).flat()
  return {
    minReaderVersion: 3,
    minWriterVersion: 7,
    readerFeatures: [...readerFeatures, feature],
    writerFeatures: [...writerFeatures, feature],
  }
}

/** Every field at every depth, named by its path. Elements, keys and values count as fields. */
function* columnsOf(type: ColumnType, parent = ''): Iterable<Field> {
  for (const child of childrenOf(type)) {
    const name = parent + child.name
    yield { ...child, name }
    yield* columnsOf(child.type, `${name}.`)
  }
}

function childrenOf(type: ColumnType): Field[] {
  if (typeof type === 'string') return []
  if (type.type === 'struct') return type.fields
  if (type.type === 'array')
    return [{ name: 'element', type: type.elementType, nullable: type.containsNull, metadata: {} }]
  if (type.type !== 'map') return []
  return [
    { name: 'key', type: type.keyType, nullable: true, metadata: {} },
    { name: 'value', type: type.valueType, nullable: type.valueContainsNull, metadata: {} },
  ]
}

export const FILE_RETENTION = 'delta.deletedFileRetentionDuration'
export const LOG_RETENTION = 'delta.logRetentionDuration'

/** Months and years count at their longest. */
const UNITS = new Map(
  Object.entries({
    nanosecond: 1e-6,
    microsecond: 1e-3,
    millisecond: 1,
    second: 1e3,
    minute: 6e4,
    hour: 3.6e6,
    day: DAY,
    week: 7 * DAY,
    month: 31 * DAY,
    year: 366 * DAY,
  }),
)
const TERM = /([+-]?)\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+?)s?(?:\s+|$)/g

/** The value of a property such as `interval 1 week 12 hours`, in milliseconds. One that cannot be read lasts for ever. */
export function intervalOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined
  const terms = text
    .toLowerCase()
    .replace(/^\s*interval\s/, '')
    .trim()
  let total = terms && terms.replace(TERM, '') === '' ? 0 : Number.NaN
  for (const [, sign, count, unit] of terms.matchAll(TERM))
    total += Number(sign + count) * (UNITS.get(unit) ?? Number.NaN)
  return total >= 0 ? total : Infinity
}
