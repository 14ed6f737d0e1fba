import { stringify } from 'lossless-json'
import { JSON_TEXT } from '../../engine/dropped.ts'
import { isTimeName, meaningOf } from '../../engine/meanings.ts'
import { type ScalarType, structOf } from '../../engine/types.ts'
import type { ConnectScalar, Declaration, DeclaredScalar, DeclaredStruct } from '../declaration.ts'
import type { ExactJson } from '../format.ts'
import { Frame } from '../format.ts'
import { scalar } from '../shape.ts'
import { encodeDefault } from './encode.ts'
import { decodeJson } from './fields.ts'
import { Fitter } from './fit.ts'
import { logicalOf } from './logical.ts'
import {
  type AvroType,
  branchesOf,
  branchName,
  type PrimitiveKind,
  type RecordField,
  type RecordType,
} from './schema.ts'

/** What an Avro schema asks of events in another format. */
export function declarationOf(root: AvroType): Declaration {
  const records = new Map<RecordType, DeclaredStruct>()

  function nullable(type: AvroType): Declaration {
    const all = branchesOf(type)
    const branches = all.filter(({ kind }) => kind !== 'null')
    const isNeverNull = branches.length === all.length
    if (branches.length === 1) return { ...branch(branches[0]), isNeverNull }
    const named = new Map(branches.map((each) => [branchName(each), branch(each)]))
    return { ...scalar('string', JSON_TEXT), branches: named, isNeverNull }
  }

  function branch(type: AvroType): Declaration {
    if (type.kind === 'array' || type.kind === 'map') return { kind: type.kind, items: nullable(type.items) }
    if (type.kind !== 'record' || type.logical) return scalarOf(type)
    const known = records.get(type)
    if (known) return known
    const struct: DeclaredStruct = { kind: 'struct', members: [] }
    records.set(type, struct)
    for (const field of type.fields)
      struct.members.push({
        name: field.name,
        aliases: field.aliases,
        shape: nullable(field.type),
        // Only an event that lacks the field fails for a wrong default.
        get default() {
          return defaultOf(field)
        },
      })
    return struct
  }

  return nullable(root)
}

function scalarOf(type: AvroType): DeclaredScalar {
  const [column] = new Fitter(false).column('value', type, structOf([])).fields
  const { logical } = type
  return {
    ...scalar(column.type as ScalarType, meaningOf(column) as string | undefined),
    time: isTimeName(logical?.name) ? logical.name : undefined,
    endsAreInfinite: !!logical && 'endsAreInfinite' in logical,
    size: type.kind === 'fixed' ? type.size : undefined,
    ...(type.kind === 'enum' && { symbols: type.symbols, otherSymbol: type.default }),
  }
}

export const connectScalar: ConnectScalar = (kind, name, parameters) => {
  const logical = logicalOf({ 'connect.name': name, 'connect.parameters': parameters }, kind)
  const scale = logical?.name === 'decimal' ? logical.scale : undefined
  return { ...scalarOf({ kind: kind as PrimitiveKind, logical }), scale }
}

function defaultOf({ type, default: value }: RecordField): string | undefined {
  if (value === undefined) return undefined
  const bytes = encodeDefault(type, value)
  const frame = new Frame()
  frame.point(bytes, 0, bytes.length, -1)
  return stringify(decodeJson(type, frame, 'base64') as ExactJson)
}
