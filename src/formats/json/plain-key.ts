import { isUtf8 } from 'node:buffer'
import { JSON_TEXT } from '../../engine/dropped.ts'
import { meaningOf } from '../../engine/meanings.ts'
import type { Field } from '../../engine/types.ts'
import { COLUMN_SIZE, PLAIN_KEY_LOOP } from '../../engine/wasm/codes.ts'
import type { EventType, Frame } from '../format.ts'
import { ProgramWriter } from '../program-writer.ts'
import { scalar, widenFor } from '../shape.ts'
import { inferredJson } from './json.ts'

const OPENS_JSON = /^ *["[{\ufeff]/
/** Bytes of a number or of bare Avro can be valid UTF-8, but seldom without a control character. */
const CONTROL = /[^ -\uffff]/

const textOf = ({ bytes, start, end }: Frame) =>
  Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start).toString()

/** Whether a key is text, and no JSON string, array or object. engine/wasm/plain-key.ts must agree. */
export function isPlainKey(frame: Frame): boolean {
  const text = textOf(frame)
  return !OPENS_JSON.test(text) && !CONTROL.test(text) && isUtf8(frame.bytes.subarray(frame.start, frame.end))
}

const takesText = (column: Field) => column.type === 'string' && meaningOf(column) !== JSON_TEXT

const asText: Partial<EventType> = {
  widen(schema, target) {
    const [column] = schema.fields
    return !column || takesText(column) ? widenFor(scalar('string'), schema, target) : schema
  },

  plan(target) {
    const [node] = target.nodes
    if (!node || !takesText(node.field)) return inferredJson.plan(target)
    const out = new ProgramWriter()
    const step = out.addStep({ path: '_key', what: 'the text', detail: 'string' }, [node.from * COLUMN_SIZE])
    const program = out.program(PLAIN_KEY_LOOP, step, 0)
    return { firstMismatch: () => undefined, fills: (leaf) => leaf === node.from, compile: () => program }
  },

  decode: textOf,
  decodeJson: textOf,
}

/**
 * A key that lands letter for letter, as only that keeps `007` from `7`, and lets `123` share a column with `sku0`. Where
 * the table's keys have another type already, it is read as JSON.
 */
export const plainKey: EventType = Object.assign(Object.create(inferredJson), asText)
