import { createHash } from 'node:crypto'
import { stringify } from 'lossless-json'
import { NonRecoverableEventError } from '../../core/errors.ts'
import type { StructType } from '../../engine/types.ts'
import type { ConnectScalar, Declaration } from '../declaration.ts'
import type { EventFormat, EventType, Frame, Plan, PlanTarget, Widening } from '../format.ts'
import { shortName } from '../names.ts'
import { widenFor } from '../shape.ts'
import { isConflict } from './causes.ts'
import { decodeFields, decodeJson, readExactly } from './fields.ts'
import { inferColumns, type Sample } from './infer.ts'
import { parseJsonSchema } from './json-schema.ts'
import { byMajority } from './majority.ts'
import { planJson } from './plan.ts'
import { plainNumber, plainValue } from './plugin-values.ts'

/**
 * A schema's way into columns: json-schema.ts declares a shape, the shared fitter gives it columns, and plan.ts lays out a
 * program for whatever those take. An event that fails on it goes to infer.ts, which may find that it needs more.
 */
class JsonEventType implements EventType {
  readonly recordName: string
  readonly isUnion = false
  readonly isJson = true
  readonly isInferred: boolean

  /** @param declared undefined if all is inferred */
  constructor(
    readonly name: string,
    private readonly declared: Declaration | undefined,
    private readonly id: string,
    private readonly sample?: Sample,
  ) {
    this.recordName = shortName(name)
    this.isInferred = !declared || !!sample
  }

  get description(): string {
    return this.declared ? `JSON Schema ${this.name || 'without a title'}` : 'JSON'
  }

  /** A title is only a note, which a new version of a schema may change. */
  answersTo(): boolean {
    return true
  }

  members(): EventType[] {
    return [this]
  }

  fingerprint(): string {
    return this.id
  }

  framed(): EventType {
    return this
  }

  widen(schema: StructType, target: Widening): StructType {
    const { declared, sample } = this
    if (sample) return inferColumns(sample, declared, schema, target)
    return declared ? widenFor(declared, schema, target) : schema
  }

  forEvent({ bytes, start, end }: Frame, defect: number, left: number): EventType {
    const sample = { bytes: bytes.subarray(start, end), conflict: isConflict(defect) ? end - start - left : -1 }
    return new JsonEventType(this.name, this.declared, this.id, sample)
  }

  forMajority(events: Uint8Array[], stored: StructType): EventType {
    const widen: EventType['widen'] = (schema, target) => byMajority(events, this.declared, stored, schema, target)
    return Object.assign(new JsonEventType(this.name, this.declared, this.id), { widen })
  }

  plan(target: PlanTarget): Plan {
    return planJson(this.declared, target)
  }

  decode(frame: Frame): unknown {
    const value = readExactly(frame, plainNumber)
    if (value !== undefined) return value
    throw new NonRecoverableEventError('MALFORMED_BODY', 'the JSON is invalid', { kind: 'invalid-json' })
  }

  encode(value: unknown): Buffer {
    return Buffer.from(stringify(plainValue(value)) ?? 'null')
  }

  encodeJson(json: unknown): Buffer {
    return this.encode(json)
  }

  spans(bytes: Uint8Array, start: number, end: number): boolean {
    return decodeJson({ bytes, start, end }) !== undefined
  }

  decodeFields(frame: Frame) {
    return decodeFields(frame, this.declared)
  }

  decodeJson(frame: Frame) {
    return decodeJson(frame)
  }
}

/** JSON that comes with no schema. */
export const inferredJson: EventType = new JsonEventType('', undefined, 'json')

export const jsonFormat = (connectScalar: ConnectScalar): EventFormat => ({
  parse(text, references = []) {
    const { declared, title } = parseJsonSchema(text, references, connectScalar)
    const hash = createHash('sha256').update(JSON.stringify([text, references]))
    // It may come to name a folder.
    const name =
      title
        .match(/[\p{L}\p{N}][\p{L}\p{N}_.-]*/gu)
        ?.join('_')
        .slice(0, 80)
        .toWellFormed() ?? ''
    return new JsonEventType(name, declared, hash.digest('hex').slice(0, 16))
  },
})
