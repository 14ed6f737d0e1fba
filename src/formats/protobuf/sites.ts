import type { Site } from '../causes.ts'
import { describeProto, entryOf, type MessageType, type ProtoField } from './schema.ts'

const malformed = 'invalid-protobuf'

const within = (isNested: boolean) => (isNested ? 'its message' : undefined)

export const siteOf = (path: string, field: ProtoField, detail = ''): Site => ({
  path,
  what: entryOf(field) ? 'map' : describeProto(field.type),
  detail,
  malformed,
  within: within(/[.[{]/.test(path)),
})

/** For what is none of the message's fields. */
export const unknownSite = (path: string, type: MessageType, detail = ''): Site => ({
  path,
  what: `a field of ${type.name}`,
  detail,
  malformed,
  within: within(path !== ''),
})

export const noPlaceForUnknown = ({ name, isEntry }: MessageType) =>
  `${isEntry ? "a map's entry" : name} has a field that its type lacks, and its column has no place for that`

export const missingSite = (path: string, field: ProtoField): Site => ({
  ...siteOf(path, field, 'the event lacks this field, which its schema requires'),
  kind: malformed,
})
