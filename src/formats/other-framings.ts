import type { CauseKind } from '../core/errors.ts'
import { KEY_START, type Slice, SPAN, VALUE_START } from '../core/slice.ts'
import { ApicurioHeaders, hasLongPrefix } from './apicurio.ts'
import type { EventPart } from './format.ts'
import type { Dialect } from './schema-cache.ts'

const HEADERS = { value: new ApicurioHeaders('value'), key: new ApicurioHeaders('key') }

/** A 3, then 0 or, before a body that zlib has compressed, 5, then the UUID of a schema's version. */
const GLUE_PREFIX = 18

/**
 * The framing that an event seems to have, if it is one that is not being read. Only for an event that has failed:
 * stream processors copy headers to events that they have framed anew.
 */
export function otherFraming(
  slice: Slice,
  index: number,
  part: EventPart,
  { flavor }: Dialect,
): { kind: CauseKind; why: string } | undefined {
  const { bytes, spans } = slice
  const at = index * SPAN + (part === 'value' ? VALUE_START : KEY_START)
  const [start, length] = [spans[at], spans[at + 1]]
  if (flavor !== 'apicurio') {
    const header = HEADERS[part].find(slice, index)
    const place = header ? `the header ${header.name}` : hasLongPrefix(bytes, start, length) && 'an id of 8 bytes'
    const why = `names its schema as Apicurio does, by ${place}, but schemaRegistry.flavor is not "apicurio"`
    if (place) return { kind: 'apicurio-framing', why }
  }
  const isGlue = length >= GLUE_PREFIX && bytes[start] === 3 && (bytes[start + 1] === 0 || bytes[start + 1] === 5)
  if (!isGlue) return undefined
  return {
    kind: 'glue-framing',
    why: "starts like the framing of AWS Glue's schema registry, which Sluice does not read",
  }
}
