import { NO_BYTES } from '../../core/bytes.ts'
import { isInteger, type MessageType, type ProtoField, type ProtoType } from './schema.ts'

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

  constructor(readonly type: MessageType) {}

  add(field: ProtoField, value: Value, at = 0): void {
    const known = this.fields.get(field)
    if (known && field.presence === 'repeated') known.push({ value, at })
    else this.fields.set(field, [{ value, at }])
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
