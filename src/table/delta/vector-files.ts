import { crc32 } from '@node-rs/crc32'
import { RoaringBitmap32 } from 'roaring-wasm'
import { isAbsolute } from '../../store/paths.ts'
import type { Store } from '../../store/store.ts'
import { NO_ROWS } from '../deleted-rows.ts'
import type { StoredDeletes, Thinning } from '../table-format.ts'
import type { DeletionVector } from './actions.ts'
import { deletesOf, fromZ85, newVectorName, vectorFileOf } from './vector-places.ts'

// A vector file is a version byte, and then for each vector its size, its bytes and their CRC-32. A vector is a magic
// number and a list of roaring bitmaps, one for each 2^32 positions. Only tables that have vectors load this module.

const FILE_VERSION = 1
/** The size and the checksum each take one, big-endian. */
const WORD = 4
/** After the magic number: a count of 8 bytes, and each bitmap after its key of 4. */
const PORTABLE = { magic: 1681511377, headerBytes: 16 }
/** Of early writers: a count of 4 bytes, and each bitmap after its size of 4. */
const NATIVE = { magic: 1681511376, headerBytes: 12 }

/** Puts all of a commit's vectors into one file. */
export async function writeVectors(store: Store, thinnings: Thinning[], stamp: number): Promise<StoredDeletes[]> {
  const name = { storageType: 'u', pathOrInlineDv: newVectorName(stamp) }
  const file = vectorFileOf(store.url, name) as string
  const chunks: Uint8Array[] = [Buffer.of(FILE_VERSION)]
  let offset = 1
  const stored = thinnings.map(({ path, positions, rows }) => {
    const vector = encodeVector(positions)
    const deletes = deletesOf({ ...name, offset, sizeInBytes: vector.length, cardinality: positions.length })
    chunks.push(wordOf(vector.length), vector, wordOf(crc32(vector)))
    offset += vector.length + 2 * WORD
    return { path, rows, deletedRows: positions.length, deletes, file, size: vector.length }
  })
  await store.put(file, chunks)
  return stored
}

function wordOf(value: number): Buffer {
  const bytes = Buffer.alloc(WORD)
  bytes.writeUInt32BE(value)
  return bytes
}

function encodeVector(positions: Uint32Array): Buffer {
  const header = Buffer.alloc(PORTABLE.headerBytes)
  header.writeUInt32LE(PORTABLE.magic)
  header.writeUInt32LE(1, 4)
  const bitmap = new RoaringBitmap32(positions)
  try {
    bitmap.runOptimize()
    return Buffer.concat([header, bitmap.serialize('portable')])
  } finally {
    bitmap.dispose()
  }
}

/** A `SluiceError` is the store's. Any other means that the vector is missing or damaged. */
export async function readVector(store: Store, vector: DeletionVector): Promise<Uint32Array> {
  const { pathOrInlineDv, sizeInBytes, cardinality } = vector
  const file = vectorFileOf(store.url, vector)
  const bytes = file ? await fetchVector(store, file, vector) : fromZ85(pathOrInlineDv).subarray(0, sizeInBytes)
  return decodeVector(bytes, cardinality)
}

async function fetchVector(store: Store, file: string, { offset, sizeInBytes }: DeletionVector): Promise<Buffer> {
  if (isAbsolute(file)) throw new Error(`${file} lies outside the table's folder`)
  const [start, length] = [offset ?? 0, sizeInBytes + 2 * WORD]
  const framed = await store.getRange(file, start, start + length)
  if (!framed) throw new Error(`${file} is missing`)
  const bytes = framed.subarray(WORD, -WORD)
  const isWhole = framed.length === length && framed.readUInt32BE() === sizeInBytes
  if (!isWhole || framed.readUInt32BE(length - WORD) !== crc32(bytes)) throw new Error(`${file} is damaged`)
  return bytes
}

function decodeVector(bytes: Buffer, cardinality: number): Uint32Array {
  if (cardinality === 0) return NO_ROWS
  // The protocol's own example is big-endian.
  const magics = bytes.length < WORD ? [] : [bytes.readUInt32LE(), bytes.readUInt32BE()]
  const format = [PORTABLE, NATIVE].find(({ magic }) => magics.includes(magic))
  if (!format) throw new Error('its vector is of an unknown format')
  const bitmap = RoaringBitmap32.deserialize(bytes.subarray(format.headerBytes), 'portable')
  try {
    const isFirst = format === NATIVE || bytes.readUInt32LE(PORTABLE.headerBytes - WORD) === 0
    if (!isFirst || bitmap.size !== cardinality)
      throw new Error(`its vector does not hold ${cardinality} positions below 2^32`)
    return bitmap.toUint32Array()
  } finally {
    bitmap.dispose()
  }
}
