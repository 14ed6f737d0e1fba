import { type CauseCode, type CauseDetails, type CauseKind, NonRecoverableEventError } from '../core/errors.ts'
import { LIMITS } from '../engine/limits.ts'
import type { Explanation } from '../engine/program.ts'
import * as defects from '../engine/wasm/codes.ts'
import { BAD_TAG, HAS_UNKNOWN, LACKS_REQUIRED, WRONG_WIRE_TYPE } from '../engine/wasm/protobuf-codes.ts'

/** A place in a schema, in the words of a failure's message. */
export interface Site {
  path: string
  /** The writer's type there. */
  what: string
  /** The column's type or, for a mismatch, the whole message. */
  detail: string
  /** What ends the value, if not the event. */
  within?: string
  /** The kind of a malformed value, if its format has its own. A mismatch of that kind is malformed too. */
  malformed?: CauseKind
  /** Of a mismatch, if it is not one of types. */
  kind?: CauseKind
}

export const NOT_IN_PINNED_SCHEMA = `the dataset's schema has no such field; add it, or set unknownFields to "ignore"`
export const NO_DEFAULT = "the event lacks this field, and the dataset's schema gives it no default"

const EXPLANATIONS: Record<number, [CauseCode, (site: Site) => string]> = {
  [defects.TRUNCATED]: ['MALFORMED_BODY', ({ what, within = 'the event' }) => `${what} runs past the end of ${within}`],
  [defects.BAD_INTEGER]: ['MALFORMED_BODY', ({ what }) => `${what} holds an integer that is too long for its type`],
  [defects.BAD_LENGTH]: ['MALFORMED_BODY', ({ what }) => `${what} has a negative length`],
  [defects.BAD_BOOLEAN]: ['MALFORMED_BODY', () => 'boolean is neither 0 nor 1'],
  [defects.BAD_INDEX]: ['MALFORMED_BODY', ({ what }) => `${what} has an index that is out of range`],
  [defects.BAD_UTF8]: ['MALFORMED_BODY', ({ what }) => `${what} is not valid UTF-8`],
  [defects.BAD_COUNT]: ['MALFORMED_BODY', ({ what }) => `${what} declares more items than the event has bytes left`],
  [defects.BAD_DECIMAL]: ['MALFORMED_BODY', ({ what }) => `${what} has no digits`],
  [defects.DUPLICATE_KEY]: ['MALFORMED_BODY', () => 'map has the same key twice'],
  [defects.NOT_TEXT]: ['SCHEMA_MISMATCH', ({ what }) => `${what} is not valid UTF-8, which its string column needs`],
  [defects.DOES_NOT_FIT]: [
    'SCHEMA_MISMATCH',
    // The types may be one and the same, so it is the value that is said not to fit.
    ({ what, detail }) =>
      detail.startsWith('decimal')
        ? `this ${what} value has more digits than its ${detail} column holds`
        : `${what} does not fit its ${detail} column exactly`,
  ],
  [defects.NOT_A_TIME]: [
    'SCHEMA_MISMATCH',
    ({ what }) => `${what} is not an ISO 8601 time with an offset that its timestamp column holds`,
  ],
  [defects.UNKNOWN_SYMBOL]: [
    'SCHEMA_MISMATCH',
    ({ what }) => `${what} has a symbol that the dataset's schema lacks, and no default`,
  ],
  [defects.MISMATCH]: ['SCHEMA_MISMATCH', ({ detail }) => detail],
  [defects.TOO_LARGE]: [
    'LIMIT_EXCEEDED',
    ({ what }) =>
      `${what} has too many items: the event would take more than ${LIMITS.decodedBytes >> 20} MiB once decoded`,
  ],
  [BAD_TAG]: ['MALFORMED_BODY', ({ what }) => `${what} has an invalid tag`],
  [WRONG_WIRE_TYPE]: [
    'MALFORMED_BODY',
    ({ what }) => `${what} has the wrong wire type, so it may have been written with another schema`,
  ],
  [LACKS_REQUIRED]: [
    'MALFORMED_BODY',
    ({ what }) => `${what}, or a message in it, lacks a field that its schema requires`,
  ],
  [HAS_UNKNOWN]: [
    'SCHEMA_MISMATCH',
    ({ what }) => `${what} has a field that its type lacks, and its column has no place for that`,
  ],
  [defects.TOO_DEEP]: ['LIMIT_EXCEEDED', ({ what }) => `${what} nests more than ${LIMITS.valueDepth} levels deep`],
  [defects.HUGE_DECIMAL]: ['LIMIT_EXCEEDED', ({ what }) => `${what} is larger than ${LIMITS.decimalBytes >> 10} KiB`],
}

export function explain(defect: number, site: Site): Explanation {
  const [usual, message] = EXPLANATIONS[defect]
  const code = site.kind && site.kind === site.malformed ? 'MALFORMED_BODY' : usual
  return { code, kind: kindOf(defect, code, site), message: message(site), path: site.path || undefined }
}

function kindOf(defect: number, code: CauseCode, site: Site): CauseKind | undefined {
  if (code === 'MALFORMED_BODY') return site.malformed ?? 'invalid-encoding'
  if (code !== 'SCHEMA_MISMATCH') return undefined
  return defect === defects.UNKNOWN_SYMBOL ? 'unknown-symbol' : (site.kind ?? 'type-mismatch')
}

export const leftOver = (left: number, part: string, details: CauseDetails) =>
  new NonRecoverableEventError(
    'MALFORMED_BODY',
    `${left} ${left === 1 ? 'byte is' : 'bytes are'} left over after the ${part}'s last field, so it may have been written with another schema`,
    { kind: 'bytes-left-over', ...details },
  )
