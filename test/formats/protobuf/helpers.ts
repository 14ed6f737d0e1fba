import { framed } from '../../support/lake.ts'
import { runPython } from '../../support/python.ts'

export function varint(value: number | bigint): Buffer {
  const bytes = []
  let rest = BigInt.asUintN(64, BigInt(value))
  for (; rest >= 0x80n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80)
  return Buffer.from([...bytes, Number(rest)])
}

export const tag = (number, wireType) => varint(number * 8 + wireType)

/** A message's bytes, from its fields by number. An integer is a varint, an array repeats, and all else has a length. */
export function message(fields): Buffer {
  const field = (number, value) => {
    if (typeof value === 'number' || typeof value === 'bigint') return [tag(number, 0), varint(value)]
    const bytes = typeof value === 'string' || Buffer.isBuffer(value) ? Buffer.from(value) : message(value)
    return [tag(number, 2), varint(bytes.length), bytes]
  }
  return Buffer.concat(
    Object.entries(fields).flatMap(([number, value]) => [value].flat().flatMap((each) => field(Number(number), each))),
  )
}

export const proto3 = (text) => `syntax = "proto3"; package shop; ${text}`

/** Registers a file, and returns a function that frames its arguments as a first message: bytes, or fields by number. */
export function protoWriter(lake, text, { subject = 'events-value', references = [] } = {}) {
  const id = lake.registry.register(subject, text, references, 'PROTOBUF')
  const bytesOf = (part) => (Buffer.isBuffer(part) ? part : message(part))
  const indexed = (indexes, ...parts) => framed(id, Buffer.concat([Buffer.from(indexes), ...parts.map(bytesOf)]))
  return Object.assign((...parts) => indexed([0], ...parts), { id, indexed })
}

const COUNT = 200

/** Messages from Confluent's serializer for Python, which registers their schemas. */
export async function serializedByConfluent(url, topic, place = 'prefix') {
  const script = 'from protobuf_confluent import *\nprint(json.dumps(list(serialized(*input))))'
  const bytes = (hex) => Buffer.from(hex, 'hex')
  return (await runPython(script, [url, topic, COUNT, place])).map(([key, value, headers]) => ({
    key: bytes(key),
    value: bytes(value),
    headers: headers.map(([key, value]) => ({ key, value: bytes(value) })),
  }))
}

/** The rows that are not what Python's protobuf reads from those messages. */
export const unlikePython = (lake) =>
  runPython('from protobuf_confluent import *\nprint(json.dumps(list(differences(*input))))', [lake.path(), COUNT])
