import type { EventType, Frame } from './format.ts'
import { eventFormat } from './formats.ts'

// Old names, until their last callers use `EventType`.
export { BuiltInFraming as AvroFraming } from './framing.ts'
export type AvroType = EventType
export const parseSchema = eventFormat.parse
export const describeAvro = (type: EventType) => type.description
export const decodeFields = (type: EventType, frame: Frame) => type.decodeFields(frame)
export const decodeKey = (type: EventType, frame: Frame) => type.decodeJson(frame)
export const lacksSchema = ({ fault }: { fault: { code: string; schemaId?: string } }) =>
  fault.code === 'MISSING_SCHEMA' || fault.schemaId === undefined
