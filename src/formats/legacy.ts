import { AvroEventType, avro } from './avro/avro.ts'
import { SchemaSet as Inner } from './avro/parse-schema.ts'
import { canonicalForm as canonical } from './avro/schema.ts'
import type { EventType, Frame, Plan } from './format.ts'

// Old names, until their last callers use `EventType`.
export { BuiltInFraming as AvroFraming } from './framing.ts'
export type AvroType = EventType
export const parseSchema = avro.parse
export const describeAvro = (type: EventType) => type.description
export const recordNameOf = (type: EventType) => type.recordName
export const answersTo = (type: EventType, name: string) => type.answersTo(name)
export const fingerprintOf = (type: EventType) => type.fingerprint()
export const canonicalForm = (type: EventType, withLogical: boolean) =>
  canonical((type as AvroEventType).root, withLogical)
export const firstMismatch = (plan: Plan) => plan.firstMismatch()
export const decodeFields = (type: EventType, frame: Frame) => type.decodeFields(frame)
export const decodeKey = (type: EventType, frame: Frame) => type.decodeJson(frame)
export const lacksSchema = ({ fault }: { fault: { code: string; schemaId?: string } }) =>
  fault.code === 'MISSING_SCHEMA' || fault.schemaId === undefined

export class SchemaSet {
  private readonly inner = new Inner()
  add(text: string): EventType {
    return new AvroEventType(this.inner.add(text))
  }
}
