import type { LosslessNumber } from 'lossless-json'
import { NO_BYTES } from '../core/bytes.ts'
import type { SchemaReference } from '../core/schema-lookup.ts'
import type { Program } from '../engine/program.ts'
import type { ColumnNode, Leaf } from '../engine/tree.ts'
import type { Field, StructType } from '../engine/types.ts'
import type { Retyping } from '../engine/widening.ts'
import type { OpenContainer } from './container.ts'
import type { Declaration } from './declaration.ts'

/** An encoding of events. It turns schema text into an `EventType`, which gives columns and a plan to fill them. */
export interface EventFormat {
  /**
   * Throws `NonRecoverableEventError`.
   * @param references the schemas whose names it uses, dependencies first
   */
  parse(text: string, references?: readonly SchemaReference[]): EventType
}

/** What only Avro has. */
export interface AvroFormat extends EventFormat {
  /** The type of a null value or key, which has no bytes and makes its columns null. */
  readonly nullType: EventType
  /** Matches the names of its schema files. */
  readonly schemaFileName: RegExp
  /**
   * The types that some files define, by fingerprint. One file may use the names that another defines. Throws a
   * `ConfigError` that starts with `key`.
   */
  parseFiles(files: SchemaFile[], key: string): Map<string, EventType>
  /** For one set of files to be ingested, which may share what is compiled for them. */
  containers(): Promise<OpenContainer>
}

export interface SchemaFile {
  file: string
  text: string
}

/** A parsed schema. Whatever a method throws about the schema or a value is a `NonRecoverableEventError`. */
export interface EventType {
  /** A record's name with its namespace; `value` for any other type. */
  readonly name: string
  /** The same without the namespace: the name by which a dataset knows its events. */
  readonly recordName: string
  /** For messages, as in "record shop.Order". */
  readonly description: string
  /** Whether it is a choice among other types, and so does not say which record a topic holds. */
  readonly isUnion: boolean
  /** Whether it is made from an event's own values, and so says nothing of the fields that other events have. */
  readonly isInferred?: boolean
  /** Whether its events belong in a table of such records, by its name or a former one. */
  answersTo(recordName: string): boolean
  /** What a subject with this schema says that its topic carries: the records that it lists, or else itself. */
  members(): EventType[]
  /** Identifies a schema that has no registry id. */
  fingerprint(): string
  /** The type as a registry's serializer writes it after the schema id. */
  framed(): EventType
  /** Only where a schema holds several types: the one that is named, or why there is none. */
  message?(naming: MessageNaming): EventType | string
  /** Only where schemas import others: this type in a new text, which may use its imports. Undefined for another format's text. */
  revised?(text: string): EventType | undefined

  /** The schema with the columns that this type needs; `schema` itself if it has them all. */
  widen(schema: StructType, target: Widening): StructType
  plan(target: PlanTarget): Plan
  /**
   * For a format whose events may hold more than their schema says: a type whose `widen` gives the columns that the
   * frame's value needs. That has failed with a defect, so many bytes before its end.
   */
  forEvent?(frame: Frame, defect: number, left: number): EventType
  /** With `forEvent`: a type that gives the columns which `stored` lacks the kind that most of these events have there. */
  forMajority?(events: Uint8Array[], stored: StructType): EventType
  /** Whether its encoding is JSON text. */
  readonly isJson?: boolean
  /** For a type that can be pinned: what it asks of events in another format. */
  declaration?(): Declaration

  /** The frame's value for a plugin, with nothing lost, in a form that `encode` takes. */
  decode(frame: Frame): unknown
  /** Encodes a value that a parser plugin gave. */
  encode(value: unknown): Uint8Array
  /** Encodes parsed JSON. What could be lost or misread on the way is refused. */
  encodeJson(json: unknown): Uint8Array
  /** Whether these bytes are exactly one value. */
  spans(bytes: Uint8Array, start: number, end: number): boolean
  /** Where each value ends, if the bytes are exactly so many. Only a format with container files has it. */
  findEnds?(bytes: Uint8Array, count: number): Int32Array | undefined
  /** The frame's values in their order, as far as the first that cannot be read. */
  decodeFields(frame: Frame): DecodedFields
  /** Undefined unless the frame holds exactly one value. */
  decodeJson(frame: Frame): ExactJson | undefined
}

/** What says which of a Protobuf file's messages is meant. With nothing, it is the first. */
export interface MessageNaming {
  /** The bytes after a schema id. Its start is moved past the message indexes. */
  indexes?: Frame
  /** It goes before the indexes. */
  name?: string
  /** Whether a name, or nothing, may stand in place of the indexes, as Apicurio's serializers write. */
  mayBeNamed?: boolean
}

/** A value's fields become top-level columns. A key becomes the one column `_key`. */
export type EventPart = 'value' | 'key'

/** The schema that a dataset's config gives its values, to which every writer's is resolved. */
export interface Pinned {
  type: EventType
  ignoreUnknownFields: boolean
}

/** What becomes of JSON that no pinned schema governs. */
export interface JsonOptions {
  /** Whether a key that the event's own schema lacks is dropped, and gets no column. */
  ignoresUnknown: boolean
  /** Whether a value that its column can never take lands with the other keys of its object, and does not fail. */
  keepsConflicts: boolean
}

export interface Widening {
  part: EventPart
  /** Whether the type is a pinned one, whose columns need not be ready for writers to change it. */
  isPinned: boolean
  /** How far the columns that exist may change their types. */
  retyping: Retyping
  /** The names that no field of a value may take. */
  reserved: readonly string[]
  json?: JsonOptions
}

export interface PlanTarget {
  part: EventPart
  /** The top-level columns that the part fills. */
  nodes: ColumnNode[]
  /** Others, which it makes null. */
  unused: ColumnNode[]
  pinned?: Pinned
  json?: JsonOptions
  /** For a format whose events may have other fields than their schema says. */
  watches?: RenameWatch[]
  /** Is told all that the writer calls the field which feeds a column. */
  onFeed?(column: Field, names: readonly string[]): void
}

/** Fails an event that has a value for one of the suspects, and lacks the ruled field. */
export interface RenameWatch {
  /** Any of these will do, even as a null. */
  ruled: Set<Field>
  /** So will a null or an empty array for one of these, which hold it. */
  holders: Set<Field>
  /** With their paths. */
  suspects: Map<Field, string>
  message: string
  /** Whether the writer's schema has the ruled field. The others that it has are then no suspects. */
  isDeclared: boolean
}

/** How the bytes of one type become the values of some columns. */
export interface Plan {
  /** The first place that fails each event that reaches it, and why. */
  firstMismatch(): { path: string; detail: string } | undefined
  /** Whether any event can give this leaf a value. */
  fills(leaf: number): boolean
  compile(leaves: Leaf[]): Program
}

/** Some records of a container file, one after another. */
export interface RecordBlock {
  count: number
  bytes: Buffer
}

/** Where an event's encoded value or key is, without its prefix. */
export class Frame {
  bytes: Uint8Array = NO_BYTES
  start = 0
  end = 0
  /** Where the event's value starts; -1 if these bytes are not part of it. */
  origin = -1

  point(bytes: Uint8Array, start: number, end: number, origin: number): void {
    this.bytes = bytes
    this.start = start
    this.end = end
    this.origin = origin
  }
}

/** One value of an event, for people to read. */
export interface DecodedField {
  /** As in `customer.name`, `items[2].qty` or `tags["env"]`. */
  path: string
  /** Numbers are exact, strings quoted as in JSON, and bytes in hex. A long value is shortened, and ends in `…`. */
  value: string
  /** Where it starts in the event's value; absent if a parser plugin made the bytes. */
  byte?: number
}

export interface DecodedFields {
  fields: DecodedField[]
  /** Whether the event has more fields than are listed, though nothing is wrong with it. */
  isCut: boolean
  /** Whether every field is listed. */
  isWhole: boolean
}

/** JSON with exact numbers, bytes in hex, and no names of union branches. */
export type ExactJson = null | boolean | string | LosslessNumber | ExactJson[] | { [name: string]: ExactJson }
