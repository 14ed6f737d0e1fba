import { ConfigError, messageOf } from '../../core/errors.ts'
import { withNanosInMaps } from '../../engine/nanos.ts'
import type { StructType } from '../../engine/types.ts'
import type { Declaration } from '../declaration.ts'
import type { AvroFormat, EventType, Frame, Plan, PlanTarget, SchemaFile, Widening } from '../format.ts'
import { shortName } from '../names.ts'
import { compile } from './compile.ts'
import { declarationOf } from './declaration.ts'
import { decodeValue } from './decode.ts'
import { encodeValue } from './encode.ts'
import { decodeFields, decodeJson } from './fields.ts'
import { Fitter } from './fit.ts'
import { encodeJson } from './from-json.ts'
import { parseSchema, SchemaSet } from './parse-schema.ts'
import { fills, firstMismatch, type Step, sequence } from './plan.ts'
import { absent, Resolver } from './resolve.ts'
import { type AvroType, answersTo, canonicalForm, describeAvro, fingerprintOf } from './schema.ts'
import { Skipper } from './skip.ts'

/**
 * A schema's way into columns: parse-schema.ts makes an `AvroType`, fit.ts gives it columns, resolve.ts plans the steps
 * that fill them, and compile.ts turns those into a program for the engine.
 */
class AvroEventType implements EventType {
  readonly name: string
  readonly recordName: string
  private skipper: Skipper | undefined
  /** It leaves a bad value to the decoder, which can name the field. */
  private splitter: Skipper | undefined

  constructor(readonly root: AvroType) {
    this.name = root.kind === 'record' ? root.name : 'value'
    this.recordName = shortName(this.name)
  }

  get description(): string {
    return describeAvro(this.root)
  }

  get isUnion(): boolean {
    return this.root.kind === 'union'
  }

  answersTo(recordName: string): boolean {
    return recordName === this.recordName || (this.root.kind === 'record' && answersTo(this.root, recordName))
  }

  members(): EventType[] {
    const { root } = this
    const listsRecords = root.kind === 'union' && root.branches.every(({ kind }) => kind === 'record')
    return listsRecords ? root.branches.map((branch) => new AvroEventType(branch)) : [this]
  }

  fingerprint(): string {
    return fingerprintOf(this.root)
  }

  framed(): EventType {
    return this.root.kind === 'bytes' ? new AvroEventType({ ...this.root, unsized: true }) : this
  }

  widen(schema: StructType, { part, isPinned, retyping, reserved }: Widening): StructType {
    const fitter = new Fitter(isPinned, retyping)
    const wider = part === 'key' ? fitter.column('_key', this.root, schema) : fitter.value(this.root, schema, reserved)
    return fitter.hasNanos ? withNanosInMaps(schema, wider) : wider
  }

  plan(target: PlanTarget): Plan {
    const step = sequence([this.step(target), ...absent(target.unused)])
    return {
      firstMismatch: () => firstMismatch(step),
      fills: (leaf) => fills(step, leaf),
      compile: (leaves) => compile(step, leaves),
    }
  }

  decode(frame: Frame): unknown {
    return decodeValue(this.root, frame)
  }

  declaration(): Declaration {
    return declarationOf(this.root)
  }

  encode(value: unknown): Buffer {
    return encodeValue(this.root, value)
  }

  encodeJson(json: unknown): Buffer {
    return encodeJson(this.root, json)
  }

  spans(bytes: Uint8Array, start: number, end: number): boolean {
    this.skipper ??= new Skipper(this.root, true)
    return this.skipper.fills(bytes.subarray(start, end), new Int32Array(1))
  }

  findEnds(bytes: Uint8Array, count: number): Int32Array | undefined {
    this.splitter ??= new Skipper(this.root, false)
    const ends = new Int32Array(count)
    try {
      return this.splitter.fills(bytes, ends) ? ends : undefined
    } catch (error) {
      // The stack ran out.
      if (error instanceof RangeError) return undefined
      throw error
    }
  }

  decodeFields(frame: Frame) {
    return decodeFields(this.root, frame)
  }

  decodeJson(frame: Frame) {
    return decodeJson(this.root, frame)
  }

  private step({ part, nodes, pinned, onFeed }: PlanTarget): Step {
    const { root } = this
    if (this === avro.nullType) return sequence(absent(nodes))
    if (part === 'key') return new Resolver(false, onFeed).value(root, root, nodes[0], '_key')
    const reader = pinned ? (pinned.type as AvroEventType).root : root
    return new Resolver(pinned?.ignoreUnknownFields ?? false, onFeed).row(root, reader, nodes)
  }
}

export const avro: AvroFormat = {
  parse: (text, references = []) =>
    new AvroEventType(parseSchema(text, [...new Set(references.map(({ text }) => text))])),
  nullType: new AvroEventType({ kind: 'null' }),
  schemaFileName: /\.avsc$/i,
  parseFiles,
  containers: async () => (await import('./container/container.ts')).containerOpener(),
}

/** Files are tried again while any succeeds, since each may define the names that another lacked. */
function parseFiles(files: SchemaFile[], key: string): Map<string, EventType> {
  const set = new SchemaSet()
  const found = new Map<string, { file: string; type: AvroType }>()

  function keep(file: string, type: AvroType): void {
    const fingerprint = fingerprintOf(type)
    const twin = found.get(fingerprint)
    if (twin && canonicalForm(twin.type, true) !== canonicalForm(type, true)) {
      throw new ConfigError(
        `${key}: ${twin.file} and ${file} differ only in their logical types, which an event's fingerprint cannot tell apart; keep one`,
      )
    }
    found.set(fingerprint, { file, type })
  }

  for (let left = files; left.length > 0; ) {
    const failed: (SchemaFile & { error: unknown })[] = []
    for (const { file, text } of left) {
      try {
        const type = set.add(text)
        // A file that is a list defines its members, each of which events may be written with.
        for (const each of type.kind === 'union' ? [type, ...type.branches] : [type]) keep(file, each)
      } catch (error) {
        if (error instanceof ConfigError) throw error
        failed.push({ file, text, error })
      }
    }
    if (failed.length === left.length) throw new ConfigError(`${key}: ${failed[0].file}: ${messageOf(failed[0].error)}`)
    left = failed
  }
  return new Map([...found].map(([fingerprint, { type }]) => [fingerprint, new AvroEventType(type)]))
}
