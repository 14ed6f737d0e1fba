import type { Frame } from '../format.ts'
import { readInt, result } from './wire.ts'

/** Moves the frame past the index with which a union's value starts, and returns that; -1 if there is none. */
export function branchIndex(frame: Frame): number {
  const next = readInt(frame.bytes, frame.start, frame.end)
  if (next < 0) return -1
  frame.start = next
  return result[0]
}
