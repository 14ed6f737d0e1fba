import type { CauseCode, CauseKind } from '../../core/errors.ts'
import { LIMITS } from '../../engine/limits.ts'

/** Readers return a position, or one of these defects: an exception for each bad event would cost more than decoding it. */
export const TRUNCATED = -1
export const BAD_INTEGER = -2
export const BAD_LENGTH = -3
export const BAD_BOOLEAN = -4
export const BAD_INDEX = -5
export const BAD_UTF8 = -6
export const BAD_COUNT = -7
export const BAD_DECIMAL = -8
export const DUPLICATE_KEY = -9
export const NOT_TEXT = -10
export const DOES_NOT_FIT = -11
export const UNKNOWN_SYMBOL = -12
export const MISMATCH = -13
export const TOO_LARGE = -14
export const TOO_DEEP = -15
export const HUGE_DECIMAL = -16

/** A place in a schema, in the words of a failure's message. */
export interface Site {
  path: string
  /** The writer's type there. */
  what: string
  /** The column's type or, for a mismatch, the whole message. */
  detail: string
  /** Of a mismatch, if it is not one of types. */
  kind?: CauseKind
}

const EXPLANATIONS: Record<number, [CauseCode, (site: Site) => string]> = {
  [TRUNCATED]: ['MALFORMED_BODY', ({ what }) => `${what} runs past the end of the event`],
  [BAD_INTEGER]: ['MALFORMED_BODY', ({ what }) => `${what} holds an integer that is too long for its type`],
  [BAD_LENGTH]: ['MALFORMED_BODY', ({ what }) => `${what} has a negative length`],
  [BAD_BOOLEAN]: ['MALFORMED_BODY', () => 'boolean is neither 0 nor 1'],
  [BAD_INDEX]: ['MALFORMED_BODY', ({ what }) => `${what} has an index that is out of range`],
  [BAD_UTF8]: ['MALFORMED_BODY', ({ what }) => `${what} is not valid UTF-8`],
  [BAD_COUNT]: ['MALFORMED_BODY', ({ what }) => `${what} declares more items than the event has bytes left`],
  [BAD_DECIMAL]: ['MALFORMED_BODY', ({ what }) => `${what} has no digits`],
  [DUPLICATE_KEY]: ['MALFORMED_BODY', () => 'map has the same key twice'],
  [NOT_TEXT]: ['SCHEMA_MISMATCH', ({ what }) => `${what} is not valid UTF-8, which its string column needs`],
  [DOES_NOT_FIT]: ['SCHEMA_MISMATCH', ({ what, detail }) => `${what} does not fit its ${detail} column exactly`],
  [UNKNOWN_SYMBOL]: [
    'SCHEMA_MISMATCH',
    ({ what }) => `${what} has a symbol that the dataset's schema lacks, and no default`,
  ],
  [MISMATCH]: ['SCHEMA_MISMATCH', ({ detail }) => detail],
  [TOO_LARGE]: [
    'LIMIT_EXCEEDED',
    ({ what }) =>
      `${what} has too many items: the event would take more than ${LIMITS.decodedBytes >> 20} MiB once decoded`,
  ],
  [TOO_DEEP]: ['LIMIT_EXCEEDED', ({ what }) => `${what} nests more than ${LIMITS.valueDepth} levels deep`],
  [HUGE_DECIMAL]: ['LIMIT_EXCEEDED', ({ what }) => `${what} is larger than ${LIMITS.decimalBytes >> 10} KiB`],
}

export interface Explanation {
  code: CauseCode
  kind?: CauseKind
  message: string
}

export function explain(defect: number, site: Site): Explanation {
  const [code, message] = EXPLANATIONS[defect]
  return { code, kind: kindOf(defect, code, site), message: message(site) }
}

function kindOf(defect: number, code: CauseCode, site: Site): CauseKind | undefined {
  if (code === 'MALFORMED_BODY') return 'invalid-encoding'
  if (code !== 'SCHEMA_MISMATCH') return undefined
  return defect === UNKNOWN_SYMBOL ? 'unknown-symbol' : (site.kind ?? 'type-mismatch')
}
