import { LIMITS } from '../../engine/limits.ts'
import type { Explanation } from '../../engine/program.ts'
import * as defects from '../../engine/wasm/codes.ts'
import * as json from '../../engine/wasm/json-codes.ts'
import { NOT_IN_PINNED_SCHEMA } from '../causes.ts'
import { typeOfNumber } from './numbers.ts'
import { JsonReader, kindAt } from './reader.ts'

/** A node of a program, in the words of a failure's message. */
export interface JsonSite {
  path: string
  /** As in "the table's long column". */
  target: string
  /** What its strings must be, if not any. */
  strings?: string
  /** Whether a value that it refuses could be kept with the other keys of an object. */
  isKeepable: boolean
  isPinned: boolean
}

const SYNTAX: Record<number, string> = {
  [defects.TRUNCATED]: 'it is cut short',
  [defects.BAD_UTF8]: 'a string is not valid UTF-8',
  [defects.DUPLICATE_KEY]: 'an object has the same key twice',
  [json.NO_VALUE]: 'something else stands where a value belongs',
  [json.NO_KEY]: 'something else stands where a key in double quotes belongs',
  [json.NO_COLON]: 'a key is not followed by a colon',
  [json.NO_COMMA]: 'a value is followed by neither a comma nor the closing bracket',
  [json.BAD_NUMBER]: 'a number is malformed',
  [json.BAD_ESCAPE]: 'a string has an invalid escape',
  [json.LONE_SURROGATE]: 'a string has a lone surrogate, which is no character',
  [json.CONTROL_CHARACTER]: 'a string has a control character that is not escaped',
  [json.AFTER_VALUE]: 'more text follows the value',
}

export const isConflict = (defect: number) => defect === json.OTHER_KIND || defect === defects.DOES_NOT_FIT

/** @param rest the event from the failing byte on. Undefined is for the defects that every format has */
export function explainJson(defect: number, site: JsonSite, rest: Uint8Array): Explanation | undefined {
  const path = site.path || undefined
  if (defect in SYNTAX)
    return { code: 'MALFORMED_BODY', kind: 'invalid-json', message: `the JSON is invalid: ${SYNTAX[defect]}`, path }
  if (defect === json.UNKNOWN_KEY) return unknownKey(site, rest)
  if (!isConflict(defect) && defect !== json.NEEDS_WIDER) return undefined
  const found = describeValue(rest)
  const message =
    defect === defects.DOES_NOT_FIT && found === 'a string'
      ? `a string that is not ${site.strings} does not fit ${site.target}`
      : `${found} does not fit ${site.target}${defect === defects.DOES_NOT_FIT ? ' exactly' : ''}`
  if (defect === json.NEEDS_WIDER || !site.isKeepable)
    return { code: 'SCHEMA_MISMATCH', kind: 'type-mismatch', message, path }
  const wayOut =
    'run sluice widen for a field for each kind, or set typeConflicts to "keep" to land such values in the column _rest'
  return { code: 'SCHEMA_MISMATCH', kind: 'type-conflict', message: `${message}; ${wayOut}`, path }
}

function describeValue(bytes: Uint8Array): string {
  const kind = kindAt(bytes)
  if (kind !== 'number') return kind === 'null' ? kind : `${kind === 'array' || kind === 'object' ? 'an' : 'a'} ${kind}`
  const [text] = /^-?\d+(\.\d+)?(e[+-]?\d+)?/i.exec(Buffer.from(bytes.subarray(0, 400)).toString('latin1')) ?? ['0']
  if (/[.e]/i.test(text)) return 'a number (double)'
  const type = typeOfNumber(text)
  return type === 'double' ? 'an integer of over 38 digits' : `an integer (${type})`
}

function unknownKey({ path, isPinned }: JsonSite, rest: Uint8Array): Explanation {
  const reader = new JsonReader(rest, 0, rest.length)
  const key = reader.string()
  if (key.length > LIMITS.nameLength) {
    const message = `a key has more than ${LIMITS.nameLength} characters, and so cannot name a column`
    return { code: 'LIMIT_EXCEEDED', message, path: path || undefined }
  }
  const place = { code: 'SCHEMA_MISMATCH', path: path ? `${path}.${key}` : key } as const
  if (!isPinned) return { ...place, kind: 'type-mismatch', message: 'the table has no column for this field' }
  return { ...place, kind: 'unknown-field', message: NOT_IN_PINNED_SCHEMA }
}
