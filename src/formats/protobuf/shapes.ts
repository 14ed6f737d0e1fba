import { JSON_TEXT, OPAQUE, UNKNOWN_FIELDS } from '../../engine/dropped.ts'
import { DECIMAL_TEXT } from '../../engine/meanings.ts'
import { MAX_PRECISION, type ScalarType } from '../../engine/types.ts'
import { type Member, type Shape, type StructShape, scalar } from '../shape.ts'
import { entryOf, type MessageType, type ProtoField, type ProtoType } from './schema.ts'

/** No field has the number 0. */
export const UNKNOWN_MEMBER: Member = { name: UNKNOWN_FIELDS, number: 0, shape: scalar('binary', OPAQUE) }

const COLUMN_TYPES: Partial<Record<ProtoType['kind'], ScalarType>> = {
  uint64: 'decimal(20,0)',
  fixed64: 'decimal(20,0)',
  float: 'float',
  double: 'double',
  bool: 'boolean',
  string: 'string',
  enum: 'string',
  bytes: 'binary',
}

/** An int32 is a long as Avro's int is, since its writers may change to int64. */
const columnTypeOf = ({ kind }: ProtoType) => COLUMN_TYPES[kind] ?? 'long'

/** The messages that lie in a map's values. delta-rs cannot read a map whose values have gained a field. */
export function messagesInMaps(root: MessageType): Set<MessageType> {
  const reach = (found: Set<MessageType>) => {
    for (const { fields } of found) for (const { type } of fields) if (type.kind === 'message') found.add(type)
    return found
  }
  const entries = [...reach(new Set([root]))].filter(({ isEntry }) => isEntry)
  return reach(new Set(entries))
}

/** The shapes of messages. Each is made when it is first asked for, as a chain of them may be very long. */
export class Shapes {
  private readonly structs = new Map<MessageType, StructShape>()

  /** @param withUnknown the messages that need a column for unknown fields */
  constructor(private readonly withUnknown: ReadonlySet<MessageType> = new Set()) {}

  struct(type: MessageType): StructShape {
    let members: Member[] | undefined
    const list = () => [
      ...type.fields.map((field) => this.member(field, type)),
      // Parquet has no struct without fields.
      ...(type.fields.length === 0 || this.withUnknown.has(type) ? [UNKNOWN_MEMBER] : []),
    ]
    const shape = this.structs.get(type) ?? {
      kind: 'struct',
      get members() {
        members ??= list()
        return members
      },
    }
    this.structs.set(type, shape)
    return shape
  }

  private member(field: ProtoField, { wellKnown }: MessageType): Member {
    const { name, number, doc, presence } = field
    const entry = entryOf(field)
    const shape: Shape = entry
      ? { kind: 'map', keys: columnTypeOf(entry.fields[0].type), items: this.value(entry.fields[1].type, field) }
      : presence === 'repeated'
        ? { kind: 'array', items: this.value(field.type, field) }
        : this.value(field.type, field)
    return { name, number, doc, shape: wellKnown === 'any' && name === 'value' ? scalar('binary', OPAQUE) : shape }
  }

  private value(type: ProtoType, field: ProtoField): Shape {
    if (type.kind !== 'message') return scalar(columnTypeOf(type))
    switch (type.wellKnown) {
      case 'timestamp':
      case 'date':
        return scalar(type.wellKnown)
      case 'wrapper':
        return scalar(columnTypeOf(type.fields[0].type))
      case 'struct':
        return scalar('string', JSON_TEXT)
      case 'decimal':
        return decimalShape(field)
      default:
        return this.struct(type)
    }
  }
}

/** Each value has its own scale, so without the field's notes only text holds them all. */
function decimalShape({ params }: ProtoField): Shape {
  const precision = Number(params?.precision ?? params?.['connect.decimal.precision'])
  const scale = Number(params?.scale ?? 0)
  const isWhole = Number.isInteger(precision) && Number.isInteger(scale)
  const fits = isWhole && precision >= 1 && precision <= MAX_PRECISION && scale >= 0 && scale <= precision
  return fits ? scalar(`decimal(${precision},${scale})`) : scalar('string', DECIMAL_TEXT)
}
