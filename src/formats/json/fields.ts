import { LosslessNumber } from 'lossless-json'
import { type Declaration, itemsOf } from '../declaration.ts'
import { FieldList, shortened } from '../field-list.ts'
import type { DecodedFields, ExactJson, Frame } from '../format.ts'
import { JsonReader } from './reader.ts'

export function decodeFields({ bytes, start, end, origin }: Frame, root: Declaration | undefined): DecodedFields {
  const reader = new JsonReader(bytes, start, end)
  const list = new FieldList(origin)

  function visit(path: string, declared: Declaration | undefined): void {
    const kind = reader.kind()
    const from = reader.at
    const items = itemsOf(declared)
    let count = 0
    if (kind === 'array') reader.items(() => visit(`${path}[${count++}]`, items))
    else if (kind === 'object')
      reader.members((key) => {
        count++
        if (items) return visit(`${path}[${shortened(JSON.stringify(key))}]`, items)
        const member = declared?.kind === 'struct' ? declared.members.find(({ name }) => name === key) : undefined
        visit(path ? `${path}.${shortened(key)}` : shortened(key), member?.shape)
      })
    if (count > 0) return
    const empty = kind === 'array' ? '[]' : kind === 'object' ? '{}' : undefined
    const text = empty ?? (kind === 'string' ? JSON.stringify(reader.string()) : reader.literal())
    if (!list.add(path, text, from)) reader.stop()
  }

  return list.finish(reader.attempt(() => visit('', root)))
}

/** Undefined unless the bytes are exactly one value, with no key twice. */
export function readExactly<Number>(
  { bytes, start, end }: Pick<Frame, 'bytes' | 'start' | 'end'>,
  numberOf: (text: string) => Number,
): unknown {
  const reader = new JsonReader(bytes, start, end)

  function read(): unknown {
    const kind = reader.kind()
    if (kind === 'string') return reader.string()
    if (kind === 'number') return numberOf(reader.literal())
    if (kind === 'array') {
      const items: unknown[] = []
      reader.items(() => items.push(read()))
      return items
    }
    if (kind !== 'object') return JSON.parse(reader.literal())
    const members = new Map<string, unknown>()
    reader.members((key) => (members.has(key) ? reader.stop() : members.set(key, read())))
    return Object.fromEntries(members)
  }

  let value: unknown
  return reader.attempt(() => (value = read())) && reader.isAtEnd ? value : undefined
}

export const decodeJson = (frame: Pick<Frame, 'bytes' | 'start' | 'end'>) =>
  readExactly(frame, (text) => new LosslessNumber(text)) as ExactJson | undefined
