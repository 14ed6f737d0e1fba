import { crc32 } from '@node-rs/crc32'
import type { SchemaElement } from 'hyparquet'

type Kind = 'string' | 'int' | 'long' | 'boolean' | 'strings' | 'map' | Layout
export interface Layout {
  [name: string]: Kind
}

/** The `created_by` of Sluice's checkpoints. */
export const CHECKPOINT_WRITER = 'hyparquet'

const DELETION_VECTOR: Layout = {
  storageType: 'string',
  pathOrInlineDv: 'string',
  offset: 'int',
  sizeInBytes: 'int',
  cardinality: 'long',
}

/** The actions and fields that checkpoints keep. Whatever else other engines put in theirs is not read. */
export const CHECKPOINT_LAYOUT: Record<string, Layout> = {
  protocol: { minReaderVersion: 'int', minWriterVersion: 'int', readerFeatures: 'strings', writerFeatures: 'strings' },
  metaData: {
    id: 'string',
    name: 'string',
    description: 'string',
    format: { provider: 'string', options: 'map' },
    schemaString: 'string',
    partitionColumns: 'strings',
    configuration: 'map',
    createdTime: 'long',
  },
  txn: { appId: 'string', version: 'long', lastUpdated: 'long' },
  add: {
    path: 'string',
    partitionValues: 'map',
    size: 'long',
    modificationTime: 'long',
    dataChange: 'boolean',
    stats: 'string',
    tags: 'map',
    deletionVector: DELETION_VECTOR,
  },
  remove: {
    path: 'string',
    deletionTimestamp: 'long',
    dataChange: 'boolean',
    extendedFileMetadata: 'boolean',
    partitionValues: 'map',
    size: 'long',
    deletionVector: DELETION_VECTOR,
  },
}

const PHYSICAL_TYPES = { int: 'INT32', long: 'INT64', boolean: 'BOOLEAN' } as const

export function parquetSchemaOf(layout: Layout): SchemaElement[] {
  const children = Object.entries(layout)
  return [{ name: 'checkpoint', num_children: children.length }, ...children.flatMap((child) => elementsOf(...child))]
}

function elementsOf(name: string, kind: Kind): SchemaElement[] {
  const optional = { name, repetition_type: 'OPTIONAL' } as const
  if (typeof kind === 'object') {
    const [group, ...children] = parquetSchemaOf(kind)
    return [{ ...group, ...optional }, ...children]
  }
  switch (kind) {
    case 'string':
      return [{ ...optional, type: 'BYTE_ARRAY', converted_type: 'UTF8' }]
    case 'strings':
      return [
        { ...optional, converted_type: 'LIST', num_children: 1 },
        { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
        ...elementsOf('element', 'string'),
      ]
    case 'map':
      return [
        { ...optional, converted_type: 'MAP', num_children: 1 },
        { name: 'key_value', repetition_type: 'REPEATED', num_children: 2 },
        { ...elementsOf('key', 'string')[0], repetition_type: 'REQUIRED' },
        ...elementsOf('value', 'string'),
      ]
    default:
      return [{ ...optional, type: PHYSICAL_TYPES[kind] }]
  }
}

// Sluice's checkpoints carry a checksum. Without one, a flipped bit would pass for another offset or another file.

export const CHECKSUM_KEY = 'sluice.checksum'
const PREFIX = 'crc32:'
const DIGITS = 8

/** The value of that key in the footer, until `signChecksum` fills in the digits. */
export const BLANK_CHECKSUM = PREFIX + '0'.repeat(DIGITS)

export function signChecksum(file: Buffer): void {
  const { at, digits } = checksumOf(file)
  file.write(digits, at, 'latin1')
}

export function hasRightChecksum(file: Buffer): boolean {
  const { at, digits } = checksumOf(file)
  return file.toString('latin1', at, at + DIGITS) === digits
}

/** Of the whole file but for the digits themselves. */
function checksumOf(file: Buffer): { at: number; digits: string } {
  const at = file.lastIndexOf(PREFIX) + PREFIX.length
  const checksum = crc32(file.subarray(at + DIGITS), crc32(file.subarray(0, at)))
  return { at, digits: checksum.toString(16).padStart(DIGITS, '0') }
}
