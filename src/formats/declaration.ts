import type { TimeName } from '../engine/meanings.ts'
import type { Member, ScalarShape, StructShape } from './shape.ts'

/** A shape, with what its schema says of values that are written as JSON. */
export type Declaration = (DeclaredScalar | DeclaredStruct | { kind: 'array' | 'map'; items: Declaration }) & {
  isNeverNull?: boolean
}

export interface DeclaredScalar extends ScalarShape {
  /** What a number counts. */
  time?: TimeName
  /** Whether the least and the greatest long stand for the infinities. */
  endsAreInfinite?: boolean
  /** Of a decimal whose digits a string holds as base64. */
  scale?: number
  /** Of bytes that have a fixed one. */
  size?: number
  symbols?: readonly string[]
  /** The symbol that stands for all others. */
  otherSymbol?: string
  /** Of a union, by the names that its struct's fields have for them. */
  branches?: Map<string, Declaration>
}

export interface DeclaredStruct extends StructShape {
  members: DeclaredMember[]
}

export interface DeclaredMember extends Member {
  shape: Declaration
  /** As JSON text. */
  default?: string
}

/** The scalar for one of Kafka Connect's, by Avro's name for its type. Its name and parameters may give it a meaning. */
export type ConnectScalar = (type: string, name: unknown, parameters: unknown) => DeclaredScalar

/** Those of an array or a map. */
export const itemsOf = (declared?: Declaration) => (declared && 'items' in declared ? declared.items : undefined)
