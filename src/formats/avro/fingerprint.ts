import type { AvroType } from './schema.ts'

const EMPTY = 0xc15d213aa4d7a795n
let table: bigint[] | undefined

/** The CRC-64-AVRO of a schema's Parsing Canonical Form, as hex digits in the order of single-object encoding. */
export function fingerprintOf(type: AvroType): string {
  table ??= Array.from({ length: 256 }, (_, byte) => {
    let entry = BigInt(byte)
    for (let bit = 0; bit < 8; bit++) entry = (entry >> 1n) ^ (EMPTY & -(entry & 1n))
    return entry
  })
  let crc = EMPTY
  for (const byte of Buffer.from(canonicalForm(type))) {
    crc = (crc >> 8n) ^ table[Number(crc & 0xffn) ^ byte]
  }
  const bytes = Buffer.alloc(8)
  bytes.writeBigUInt64LE(crc)
  return bytes.toString('hex')
}

/** The canonical form drops logical types; `withLogical` keeps them, to tell such schemas apart. */
export function canonicalForm(root: AvroType, withLogical = false): string {
  const defined = new Set<string>()
  const visit = (type: AvroType): unknown => (withLogical && type.logical ? [plain(type), type.logical] : plain(type))

  function plain(type: AvroType): unknown {
    if ('name' in type) {
      const { name } = type
      if (defined.has(name)) return name
      defined.add(name)
      if (type.kind === 'enum') return { name, type: 'enum', symbols: type.symbols }
      if (type.kind === 'fixed') return { name, type: 'fixed', size: type.size }
      return { name, type: 'record', fields: type.fields.map(({ name, type }) => ({ name, type: visit(type) })) }
    }
    if (type.kind === 'union') return type.branches.map(visit)
    if (type.kind === 'array') return { type: 'array', items: visit(type.items) }
    if (type.kind === 'map') return { type: 'map', values: visit(type.items) }
    return type.kind
  }

  return JSON.stringify(visit(root))
}
