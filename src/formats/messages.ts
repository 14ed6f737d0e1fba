import { NonRecoverableEventError } from '../core/errors.ts'
import { headersAt, type Slice } from '../core/slice.ts'
import type { EventPart, EventType, MessageNaming } from './format.ts'
import type { Known, WriterSchema } from './writer-schema.ts'

// A Protobuf schema is a file, and an event names one of its messages.

const APICURIO_HEADERS = { value: 'apicurio.protobuf.type', key: 'apicurio.protobuf.type.key' }

/** The name that Apicurio's serializers give in a header. */
export function messageInHeader(slice: Slice, index: number, part: EventPart): string | undefined {
  const name = headersAt(slice, index).findLast(({ key }) => key === APICURIO_HEADERS[part])?.value
  return name ? name.toString('utf8', 0, 200).replace(/\W/g, '?') : undefined
}

/** The writer itself, unless its schema holds messages. */
export function enterMessage(writer: WriterSchema, naming: MessageNaming, part: EventPart, byte?: number): Known {
  const type = writer.type.message?.(naming)
  if (typeof type !== 'string') return type ? writer.holding(type) : writer
  const details = {
    kind: 'unknown-message',
    schemaId: writer.id,
    byte,
    path: part === 'key' ? '_key' : undefined,
  } as const
  return new NonRecoverableEventError(
    'MISSING_SCHEMA',
    `the ${part} is none of its schema's messages: ${type}`,
    details,
  )
}

/** The message that has this name, if the type's schema has one. Otherwise the type itself. */
export function messageCalled(type: EventType, name: string | undefined): EventType {
  const found = name === undefined ? undefined : type.message?.({ name })
  return typeof found === 'object' ? found : type
}
