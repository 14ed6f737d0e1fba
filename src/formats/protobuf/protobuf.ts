import { createHash } from 'node:crypto'
import { NonRecoverableEventError } from '../../core/errors.ts'
import type { SchemaReference } from '../../core/schema-lookup.ts'
import type { StructType } from '../../engine/types.ts'
import { MISMATCH } from '../../engine/wasm/codes.ts'
import type { EventFormat, EventType, Frame, MessageNaming, Plan, PlanTarget, Widening } from '../format.ts'
import { shortName } from '../names.ts'
import { formatOfText } from '../schema-text.ts'
import { widenFor } from '../shape.ts'
import { compile } from './compile.ts'
import type { DeclaredFile, Scope } from './declarations.ts'
import { isDescriptor, parseDescriptor } from './descriptor.ts'
import { decodeFields, decodeJson, readFrame, withUnknownFields } from './fields.ts'
import { messagesAt, readIndexes, readNameBefore } from './indexes.ts'
import { Linker, qualified } from './link.ts'
import { parseText } from './parse-text.ts'
import { fromPlain, toPlain } from './plain.ts'
import { fills, firstMismatch, planRow } from './plan.ts'
import { describeProto, invalidSchema, type MessageType } from './schema.ts'
import { messagesInMaps, Shapes } from './shapes.ts'
import { encodeTree } from './writer.ts'

const MOST_REVISIONS = 16

/**
 * A message's way into columns: parse-text.ts or descriptor.ts gives a file's declarations, link.ts makes a `MessageType`,
 * shapes.ts asks for its columns, plan.ts pairs the two, and compile.ts makes a program for the engine.
 */
class ProtobufType implements EventType {
  readonly name: string
  readonly recordName: string
  readonly description: string
  private readonly revisions = new Map<string, EventType | undefined>()

  /**
   * @param isUnion whether it only stands for a file that has others too
   * @param withUnknown the messages that need a column for unknown fields
   */
  constructor(
    private readonly root: MessageType,
    private readonly file: ProtoFile,
    readonly isUnion = false,
    private readonly withUnknown: Iterable<MessageType> = [],
  ) {
    this.name = root.name
    this.recordName = shortName(root.name)
    this.description = describeProto(root)
  }

  answersTo(recordName: string): boolean {
    return recordName === this.recordName
  }

  members(): EventType[] {
    return [this]
  }

  /** Of all that bears on the columns, and nothing else. */
  fingerprint(): string {
    const hash = createHash('sha256')
    const reached = new Set([this.root])
    for (const { name, fields } of reached) {
      for (const { type, doc: _, ...field } of fields) {
        if (type.kind === 'message') reached.add(type)
        hash.update(JSON.stringify([name, field, describeProto(type), type.kind === 'enum' && [...type.names]]))
      }
    }
    return hash.update(this.name).digest('hex').slice(0, 16)
  }

  framed(): EventType {
    return this
  }

  message(naming: MessageNaming): EventType | string {
    return this.file.choose(naming)
  }

  revised(text: string): EventType | undefined {
    const { revisions, name } = this
    if (!revisions.has(text)) {
      if (revisions.size === MOST_REVISIONS) revisions.clear()
      revisions.set(text, formatOfText(text) === 'protobuf' ? this.file.revised(text, name) : undefined)
    }
    return revisions.get(text)
  }

  /** A message gets its column for unknown fields when an event first has some there. */
  forEvent(frame: Frame, defect: number): EventType {
    if (defect !== MISMATCH) return this
    const { tree } = readFrame(this.root, frame)
    return new ProtobufType(this.root, this.file, false, withUnknownFields(tree))
  }

  widen(schema: StructType, target: Widening): StructType {
    const withUnknown = new Set([...messagesInMaps(this.root), ...this.withUnknown])
    return widenFor(new Shapes(withUnknown).struct(this.root), schema, target)
  }

  plan(target: PlanTarget): Plan {
    const plan = planRow(this.root, target)
    return {
      firstMismatch: () => firstMismatch(plan),
      fills: (leaf) => fills(plan, leaf),
      compile: (leaves) => compile(plan, leaves),
    }
  }

  encode(value: unknown): Uint8Array {
    return encodeTree(fromPlain(this.root, value, false))
  }

  encodeJson(json: unknown): Uint8Array {
    return encodeTree(fromPlain(this.root, json, true))
  }

  decode(frame: Frame): unknown {
    const { tree, failure } = readFrame(this.root, frame)
    if (failure) throw failure.movedBy(frame.origin < 0 ? undefined : frame.start - frame.origin)
    return toPlain(tree)
  }

  spans(bytes: Uint8Array, start: number, end: number): boolean {
    return !readFrame(this.root, { bytes, start, end }).failure
  }

  decodeFields(frame: Frame) {
    return decodeFields(this.root, frame)
  }

  decodeJson(frame: Frame) {
    return decodeJson(this.root, frame)
  }
}

/** A .proto file with those that it imports. An event names one of its messages. */
class ProtoFile {
  readonly first: EventType
  private readonly linker: Linker
  private readonly names: string[]
  private readonly types = new Map<string, EventType | string>()

  constructor(
    private readonly declared: DeclaredFile,
    private readonly imported: DeclaredFile[],
  ) {
    this.linker = new Linker([declared, ...imported])
    this.names = messageNames(declared, declared.package)
    const root = this.linker.message(this.names[0])
    if (!root) throw invalidSchema('it declares no message')
    this.first = new ProtobufType(root, this, declared.messages.length > 1)
  }

  /** The message of that name in a new text, or else its first. */
  revised(text: string, name: string): EventType {
    const file = new ProtoFile(declarationsOf(text), this.imported)
    const type = file.choose({ name })
    return typeof type === 'string' ? file.first : type
  }

  choose({ indexes, name, mayBeNamed }: MessageNaming): EventType | string {
    // Most events have this, and keys and headers ask for each event anew.
    if (name === undefined && indexes && indexes.start < indexes.end && indexes.bytes[indexes.start] === 0) {
      indexes.start++
      return this.typeOf(this.names[0])
    }
    const written = mayBeNamed && indexes ? readNameBefore(indexes, (name) => this.called(name).length > 0) : undefined
    // No tag is below 8, and no index list that is not deeply nested starts above.
    const isListed =
      indexes && !written && (!mayBeNamed || (indexes.start < indexes.end && indexes.bytes[indexes.start] < 8))
    if (!isListed) {
      const wanted = name ?? written
      if (wanted !== undefined) return this.only(this.called(wanted), name ? `the name ${name}` : 'its name')
      return indexes && this.first.isUnion ? 'nothing says which of its messages is meant' : this.typeOf(this.names[0])
    }
    const path = readIndexes(indexes)
    if (!path) return 'its id is not followed by the indexes of a message'
    if (name !== undefined) return this.only(this.called(name), `the name ${name}`)
    return this.only(messagesAt(this.declared, path), "the event's message indexes")
  }

  /** A full name goes before one that lacks its package or the messages around it. */
  private called(name: string): string[] {
    const full = name.replace(/^\./, '')
    if (this.names.includes(full)) return [full]
    const inPackage = qualified(this.declared.package, full)
    return this.names.includes(inPackage) ? [inPackage] : this.names.filter((each) => each.endsWith(`.${full}`))
  }

  private only(found: string[], what: string): EventType | string {
    if (found.length === 1) return this.typeOf(found[0])
    const some = (found.length > 0 ? found : this.names).slice(0, 10).join(', ')
    return found.length > 0 ? `${what} could mean any of ${some}` : `no message has ${what}; there are ${some}`
  }

  private typeOf(name: string): EventType | string {
    if (!this.types.has(name)) this.types.set(name, this.link(name))
    return this.types.get(name) as EventType | string
  }

  private link(name: string): EventType | string {
    try {
      const root = this.linker.message(name)
      return root ? new ProtobufType(root, this) : `${name} is declared twice`
    } catch (error) {
      if (error instanceof NonRecoverableEventError) return error.message
      throw error
    }
  }
}

const messageNames = ({ messages }: Scope, scope: string): string[] =>
  messages
    .filter(({ isEntry }) => !isEntry)
    .flatMap((message) => [qualified(scope, message.name), ...messageNames(message, qualified(scope, message.name))])

const declarationsOf = (text: string) => (isDescriptor(text) ? parseDescriptor(text) : parseText(text))

export const protobuf: EventFormat = {
  parse: (text: string, references: readonly SchemaReference[] = []) =>
    new ProtoFile(
      declarationsOf(text),
      references.map(({ text }) => declarationsOf(text)),
    ).first,
}

/** The paths of the files that .proto text imports. */
export const importsOf = (text: string) => declarationsOf(text).imports
