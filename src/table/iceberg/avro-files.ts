import { randomBytes } from 'node:crypto'
import { deflateRawSync } from 'node:zlib'
import avro from 'avsc'
import { BLOCK_CODECS } from '../../core/codecs/avro-blocks.ts'

// Manifests and their lists are Avro container files. Every long in them is read as a bigint, as snapshot ids need.

export interface RecordSchema {
  type: 'record'
  name: string
  fields: { name: string; 'field-id': number; type: unknown; default?: null }[]
}

const MAGIC = Buffer.from('Obj\x01')
const MAX_BLOCK_BYTES = 256 << 20
const MOST_KEPT = 200

const long = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer(value: bigint | number) {
    const bytes = Buffer.allocUnsafe(8)
    bytes.writeBigInt64LE(BigInt(value))
    return bytes
  },
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value),
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
})

export const typeOf = (schema: unknown) => avro.Type.forSchema(schema as avro.Schema, { registry: { long } })

const SYNC = { name: 'sync', type: { type: 'fixed', name: 'Sync', size: 16 } }
const HEADER = typeOf({
  type: 'record',
  name: 'Header',
  fields: [{ name: 'meta', type: { type: 'map', values: 'bytes' } }, SYNC],
})
const BLOCK = typeOf({
  type: 'record',
  name: 'Block',
  fields: [{ name: 'count', type: 'long' }, { name: 'data', type: 'bytes' }, SYNC],
})

/** Makes something of a schema's text once, as a type is slow to build and a table's files have few schemas. */
export function bySchema<Result>(make: (schema: RecordSchema) => Result): (text: string) => Result {
  const known = new Map<string, Result>()
  return (text) => {
    if (known.size > MOST_KEPT) known.clear()
    if (!known.has(text)) known.set(text, make(JSON.parse(text)))
    return known.get(text) as Result
  }
}

export const typeOfText = bySchema(typeOf)

export function encodeAvroFile(schema: RecordSchema, records: object[], metadata: Record<string, string>): Buffer {
  const text = JSON.stringify(schema)
  const type = typeOfText(text)
  const entries = Object.entries({ ...metadata, 'avro.schema': text, 'avro.codec': 'deflate' })
  const sync = randomBytes(16)
  const header = HEADER.toBuffer({
    meta: Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value)])),
    sync,
  })
  if (records.length === 0) return Buffer.concat([MAGIC, header])
  const data = deflateRawSync(Buffer.concat(records.map((record) => type.toBuffer(record))))
  return Buffer.concat([MAGIC, header, BLOCK.toBuffer({ count: records.length, data, sync })])
}

export interface AvroFile {
  schema: string
  metadata: Record<string, string>
  /** Each record with its bytes. */
  records<Value>(type: avro.Type, resolver?: avro.Resolver): Iterable<[Value, Buffer]>
}

/** This and `records` throw if the file is damaged. */
export async function decodeAvroFile(file: Buffer): Promise<AvroFile> {
  if (!MAGIC.equals(file.subarray(0, MAGIC.length))) throw new Error('it is no Avro file')
  const header = decodeAt<{ meta: Record<string, Buffer>; sync: Buffer }>(HEADER, file, MAGIC.length)
  const texts = Object.entries(header.value.meta).map(([key, value]) => [key, value.toString()])
  const { 'avro.schema': schema, 'avro.codec': codec = 'null', ...metadata } = Object.fromEntries(texts)
  const decompress = await BLOCK_CODECS.get(codec)?.()
  if (!decompress) throw new Error('its codec is unknown')
  const blocks: { count: number; bytes: Buffer }[] = []
  for (let at = header.offset; at < file.length; ) {
    const { value, offset } = decodeAt<{ count: bigint; data: Buffer; sync: Buffer }>(BLOCK, file, at)
    if (!value.sync.equals(header.value.sync)) throw new Error('no sync marker follows a block')
    // A copy, as the codec's buffer may be far larger, and the records keep theirs.
    blocks.push({ count: Number(value.count), bytes: Buffer.from(await decompress(value.data, MAX_BLOCK_BYTES)) })
    at = offset
  }
  return {
    schema,
    metadata,
    *records<Value>(type: avro.Type, resolver?: avro.Resolver) {
      for (const { count, bytes } of blocks) {
        for (let at = 0, left = count; left > 0; left--) {
          const { value, offset } = decodeAt<Value>(type, bytes, at, resolver)
          yield [value, bytes.subarray(at, offset)] as [Value, Buffer]
          at = offset
        }
      }
    },
  }
}

function decodeAt<Value>(type: avro.Type, bytes: Buffer, at: number, resolver?: avro.Resolver) {
  const decoded = type.decode(bytes, at, resolver)
  if (decoded.offset < 0) throw new Error('it is cut short')
  return decoded as { value: Value; offset: number }
}
