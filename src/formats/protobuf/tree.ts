import { NO_BYTES } from '../../core/bytes.ts'
import { entryOf, isInteger, type MessageType, type ProtoField, type ProtoType } from './schema.ts'

/** Integers and the numbers of enums are bigints. */
export type Value = boolean | number | bigint | string | Uint8Array | Tree

export interface Placed {
  value: Value
  /** Where its tag is. */
  at: number
}

/** A message's values, for the work that is too rare for the engine: merging, JSON text, plugins and people. */
export class Tree {
  /** Those that were written. A map has its entries, in which a key may come twice. */
  readonly fields = new Map<ProtoField, Placed[]>()
  /** Each with its tag. */
  readonly unknown: { bytes: Uint8Array; at: number }[] = []
  private chosen: Map<ProtoField['oneof'], ProtoField> | undefined

  constructor(readonly type: MessageType) {}

  add(field: ProtoField, value: Value, at = 0): void {
    const known = this.fields.get(field)
    if (known && field.presence === 'repeated') known.push({ value, at })
    else this.fields.set(field, [{ value, at }])
  }

  /** Clears the field of the same oneof that was chosen before. */
  choose(field: ProtoField): void {
    this.chosen ??= new Map()
    const other = this.chosen.get(field.oneof)
    if (other && other !== field) this.fields.delete(other)
    this.chosen.set(field.oneof, field)
  }

  /** The value of a field that is not repeated, or else its type's zero. */
  get(number: number): Value {
    const field = this.type.byNumber.get(number) as ProtoField
    return this.fields.get(field)?.[0].value ?? zeroOf(field.type)
  }

  get unknownBytes(): Buffer {
    return Buffer.concat(this.unknown.map(({ bytes }) => bytes))
  }
}

export function zeroOf(type: ProtoType): Value {
  if (type.kind === 'message') return new Tree(type)
  if (type.kind === 'enum' || isInteger(type.kind)) return 0n
  return { bool: false, float: 0, double: 0, string: '', bytes: NO_BYTES }[type.kind]
}

/** A map's entries by key. The last of a key wins. */
export const byKey = (entries: Placed[]) => new Map(entries.map(({ value }) => [(value as Tree).get(1), value as Tree]))

/** A field's values that count. */
export const valuesOf = (field: ProtoField, placed: Placed[]): Value[] =>
  entryOf(field) ? [...byKey(placed).values()] : placed.map(({ value }) => value)

const required = new WeakMap<MessageType, ProtoField[]>()

/** Whether each message in the tree has its required fields. A map's value that is left out is an empty message. */
export function hasRequired(tree: Tree): boolean {
  const { type, fields } = tree
  const wanted = required.get(type) ?? type.fields.filter(({ presence }) => presence === 'required')
  required.set(type, wanted)
  const holds = (value: Value) => !(value instanceof Tree) || hasRequired(value)
  if (type.isEntry) return holds(tree.get(2))
  for (const [field, placed] of fields) if (!valuesOf(field, placed).every(holds)) return false
  return wanted.every((field) => fields.has(field))
}
