import { randomBytes } from 'node:crypto'
import { pathWithin } from '../../store/paths.ts'
import type { EncodedDeletes } from '../table-format.ts'
import { type AddFile, type DeletionVector, fromLogPath, type RemoveFile } from './actions.ts'

// Where a deletion vector is stored: in the log itself (`i`), in a file named by a uuid (`u`), or at an address (`p`).

const Z85 = '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#'
const PLACES = [85 ** 4, 85 ** 3, 85 ** 2, 85, 1]
const ENCODED_UUID = 20

export function fromZ85(text: string): Buffer {
  const bytes = Buffer.alloc(Math.floor(text.length / 5) * 4)
  for (let word = 0; word < bytes.length / 4; word++) {
    const value = PLACES.reduce((sum, place, at) => sum + place * Z85.indexOf(text[word * 5 + at]), 0)
    bytes.writeUInt32BE(value >>> 0, word * 4)
  }
  return bytes
}

function toZ85(bytes: Buffer): string {
  let text = ''
  for (let at = 0; at < bytes.length; at += 4)
    for (const place of PLACES) text += Z85[Math.floor(bytes.readUInt32BE(at) / place) % 85]
  return text
}

/** The protocol leaves no room in a vector file's name but its uuid, so that is of version 8 and starts with the stamp. */
export function newVectorName(stamp: number): string {
  const uuid = randomBytes(16)
  uuid.writeUIntBE(stamp, 0, 6)
  uuid[6] = 0x80 | (uuid[6] & 0x0f)
  uuid[8] = 0x80 | (uuid[8] & 0x3f)
  return toZ85(uuid)
}

const VECTOR_FILE = /^deletion_vector_([\da-f]{8})-([\da-f]{4})-([\da-f])[\da-f]{3}-[\da-f]{4}-[\da-f]{12}\.bin$/

/** Undefined unless the path is that of a vector file in the table's own folder. Only Sluice's have a stamp. */
export function parseVectorPath(path: string): { stamp: number | undefined } | undefined {
  const [, high, low, version] = VECTOR_FILE.exec(path) ?? []
  return version ? { stamp: version === '8' ? Number.parseInt(high + low, 16) : undefined } : undefined
}

/** A path in the table's folder, or a whole address. Undefined for a vector that is in the log. */
export function vectorFileOf(tableUrl: string, vector?: Pick<DeletionVector, 'storageType' | 'pathOrInlineDv'>) {
  if (!vector || vector.storageType === 'i') return undefined
  const { storageType, pathOrInlineDv: name } = vector
  if (storageType === 'p') return pathWithin(tableUrl, fromLogPath(name))
  const folder = name.slice(0, -ENCODED_UUID)
  const uuid = fromZ85(name.slice(-ENCODED_UUID))
    .toString('hex')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
  return `${folder && `${folder}/`}deletion_vector_${uuid}.bin`
}

export function deletesOf(vector: DeletionVector): EncodedDeletes {
  const { storageType, pathOrInlineDv, offset, sizeInBytes, cardinality } = vector
  return JSON.stringify({ storageType, pathOrInlineDv, offset: offset ?? undefined, sizeInBytes, cardinality })
}

/** To the log, a data file with another vector is another file. */
export function isSameFile(removed: RemoveFile, live: AddFile | undefined): boolean {
  const [one, other] = [removed, live].map((file) =>
    file?.deletionVector ? deletesOf(file.deletionVector) : undefined,
  )
  return live !== undefined && one === other
}

export const vectorOf = (deletes: EncodedDeletes): DeletionVector => JSON.parse(deletes)
