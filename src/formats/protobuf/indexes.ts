import type { Frame } from '../format.ts'
import type { DeclaredFile, DeclaredMessage } from './declarations.ts'
import { qualified } from './link.ts'

/** protoc allows no deeper declarations. */
const MOST_INDEXES = 32

/** Reads the message indexes that follow a schema id, and moves the frame past them. Undefined if they are none. */
export function readIndexes(frame: Frame): number[] | undefined {
  const { bytes, end } = frame
  let at = frame.start
  function varint(): number {
    for (let value = 0, shift = 0; at < end && shift < 28; shift += 7) {
      value |= (bytes[at] & 0x7f) << shift
      if (bytes[at++] < 0x80) return value
    }
    return Number.NaN
  }
  const first = varint()
  // Old releases of the Python client wrote them without zigzag, which shows in an odd count.
  const divisor = first % 2 === 1 ? 1 : 2
  if (!(first / divisor <= MOST_INDEXES)) return undefined
  const indexes = Array.from({ length: first / divisor }, () => varint() / divisor)
  if (!indexes.every(Number.isInteger)) return undefined
  frame.start = at
  return first === 0 ? [0] : indexes
}

/**
 * The full names of the messages that indexes may stand for. A map has a hidden message, which some serializers count and
 * some do not, and whose place a registry's text does not keep. So there may be several.
 */
export function messagesAt(file: DeclaredFile, [first, ...rest]: number[]): string[] {
  const named = (scope: string) => (message: DeclaredMessage) => ({ name: qualified(scope, message.name), message })
  let found = file.messages.slice(first, first + 1).map(named(file.package))
  for (const index of rest) {
    found = found.flatMap(({ name, message: { messages, fields } }) => {
      const hidden = fields.filter(({ keyType }) => keyType).length
      return messages.slice(Math.max(0, index - hidden), index + 1).map(named(name))
    })
  }
  return found.filter(({ message }) => !message.isEntry).map(({ name }) => name)
}

/** Apicurio's serializers write a message with the type's name before the body. Moves the frame past one. */
export function readNameBefore(frame: Frame, isName: (name: string) => boolean): string | undefined {
  const { bytes, start, end } = frame
  const length = bytes[start + 2]
  const isThere = bytes[start] === length + 2 && bytes[start + 1] === 0x0a && start + 3 + length <= end
  const name = isThere ? Buffer.from(bytes.subarray(start + 3, start + 3 + length)).toString() : undefined
  if (name === undefined || !isName(name)) return undefined
  frame.start += 3 + length
  return name
}
