import { parse } from 'lossless-json'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { UNKNOWN_FIELDS } from '../../engine/dropped.ts'
import { beginEvent } from '../../engine/limits.ts'
import { FieldList, MOST_CHARACTERS, shortened } from '../field-list.ts'
import type { DecodedFields, ExactJson, Frame } from '../format.ts'
import { type JsonStyle, jsonText, timeText } from './json-text.ts'
import { Reader } from './reader.ts'
import { entryOf, type MessageType, type ProtoType } from './schema.ts'
import { Tree, type Value } from './tree.ts'

const hex = (bytes: Uint8Array) => `0x${Buffer.from(bytes).toString('hex')}`
const EXACT: JsonStyle = { bytes: hex, quotesLongs: false, hasZeros: true }

/** What comes before the first failure, and that. */
export function readFrame(type: MessageType, { bytes, start, end }: Pick<Frame, 'bytes' | 'start' | 'end'>) {
  const tree = new Tree(type)
  beginEvent()
  try {
    new Reader(Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start)).message(tree, end - start)
    return { tree }
  } catch (error) {
    if (!(error instanceof NonRecoverableEventError)) throw error
    return { tree, failure: error }
  }
}

export function decodeFields(type: MessageType, frame: Frame): DecodedFields {
  const list = new FieldList(frame.origin)
  const add = (path: string, text: string, at: number) => list.add(path, text, frame.start + at)
  const { tree, failure } = readFrame(type, frame)

  /** These return whether to go on. */
  function message(tree: Tree, path: string): boolean {
    const prefix = path && `${path}.`
    for (const [field, placed] of tree.fields) {
      const entry = entryOf(field)
      for (const [index, { value, at }] of placed.entries()) {
        const item = entry ? `[${shortened(scalarText(entry.fields[0].type, (value as Tree).get(1)))}]` : `[${index}]`
        const place = prefix + field.name + (field.presence === 'repeated' ? item : '')
        if (
          !(entry
            ? visit(entry.fields[1].type, (value as Tree).get(2), place, at)
            : visit(field.type, value, place, at))
        )
          return false
      }
    }
    return tree.unknown.every(({ bytes, at }) => add(prefix + UNKNOWN_FIELDS, scalarText({ kind: 'bytes' }, bytes), at))
  }

  function visit(type: ProtoType, value: Value, path: string, at: number): boolean {
    if (!(value instanceof Tree)) return add(path, scalarText(type, value), at)
    const { wellKnown, fields } = value.type
    const isPlain = value.unknown.length === 0
    const time = isPlain && wellKnown === 'timestamp' && !failure && timeText(value)
    if (time) return add(path, time, at)
    if (isPlain && value.fields.size === 0 && failure) return true
    if (isPlain && wellKnown === 'wrapper') return visit(fields[0].type, value.get(1), path, at)
    return isPlain && value.fields.size === 0 ? add(path, '{}', at) : message(value, path)
  }

  return list.finish(message(tree, '') && !failure)
}

function scalarText(type: ProtoType, value: Value): string {
  if (value instanceof Uint8Array) return hex(value.subarray(0, MOST_CHARACTERS))
  if (typeof value === 'string') return JSON.stringify(value.slice(0, MOST_CHARACTERS + 1))
  const name = type.kind === 'enum' && type.names.get(Number(value))
  return name ? `"${name}"` : Object.is(value, -0) ? '-0' : String(value)
}

export function decodeJson(type: MessageType, frame: Frame): ExactJson | undefined {
  const { tree, failure } = readFrame(type, frame)
  return failure ? undefined : (parse(jsonText(tree, EXACT)) as ExactJson)
}

/** The messages in the tree that have fields which their schema lacks. */
export function withUnknownFields(tree: Tree, found = new Set<MessageType>()): Set<MessageType> {
  if (tree.unknown.length > 0) found.add(tree.type)
  for (const [field, placed] of tree.fields)
    if (field.type.kind === 'message') for (const { value } of placed) withUnknownFields(value as Tree, found)
  return found
}
