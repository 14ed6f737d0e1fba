import { readBlock, readIndex, readSpan } from './avro-wire'
import { BLOCKS, END, INTEGER, RECORD, SIZED, SPAN, TOO_DEEP, TRUNCATED, UNION } from './codes'
import { decodedBytes, valueDepth } from './host'
import { isShort, readInt, reading, readLong } from './wire'

/**
 * Passes over the values of a list of steps, each an operation and one operand. Types may be recursive, so lists call each
 * other. Unless `isStrict`, it only finds where they end, and judges neither integers nor limits.
 *
 * - `INTEGER`: whether it is a long
 * - `SPAN`: its size
 * - `RECORD`: its list
 * - `UNION`: where its count of branches is, followed by the list of each
 * - `BLOCKS`: where an item's weight, least bytes and list are
 */
export function skip(program: usize, list: usize, start: usize, end: usize, depth: i32, isStrict: bool): usize {
  let p = start
  for (let step = program + list; p; step += 8) {
    const op = load<i32>(step)
    const operand = load<i32>(step, 4)
    if (op === SPAN) {
      const shortEnd = p + 1 + (load<u8>(p) >> 1)
      if (operand === SIZED && isShort(p, end) && shortEnd <= end) p = shortEnd
      else {
        p = readSpan(p, end, operand)
        if (p) p += usize(reading.number)
      }
    } else if (op === INTEGER) {
      p = !isStrict ? skipVarint(p, end) : operand ? readLong(p, end) : readInt(p, end)
    } else if (op === END) {
      break
    } else if (op === UNION) {
      p = readIndex(p, end, load<u32>(program + operand))
      if (p) p = skip(program, load<u32>(program + operand + (usize(reading.number) << 2), 4), p, end, depth, isStrict)
    } else if (isStrict && depth >= valueDepth) {
      p = reading.fail(TOO_DEEP)
    } else if (op === RECORD) {
      p = skip(program, operand, p, end, depth + 1, isStrict)
    } else if (op === BLOCKS) {
      p = skipBlocks(program, program + operand, p, end, depth + 1, isStrict)
    }
  }
  return p
}

function skipVarint(start: usize, end: usize): usize {
  for (let p = start; p < end; p += 16) {
    const lastBytes = ~i8x16.bitmask(v128.load(p)) & 0xffff
    if (lastBytes && p + ctz(lastBytes) < end) return p + ctz(lastBytes) + 1
  }
  return reading.fail(TRUNCATED)
}

function skipBlocks(program: usize, item: usize, start: usize, end: usize, depth: i32, isStrict: bool): usize {
  const leastBytes = load<u32>(item, 4)
  let p = start
  while (p) {
    p = readBlock(p, end, isStrict ? load<u32>(item) : 0, leastBytes)
    if (!reading.number) break
    for (let left = leastBytes ? usize(reading.number) : 0; left && p; left--)
      p = skip(program, load<u32>(item, 8), p, end, depth, isStrict)
  }
  return p
}

/** Notes at `ends` where each of `count` values ends, counted from `start`. Returns whether they fill the bytes exactly. */
export function findEnds(program: usize, start: usize, length: usize, ends: usize, count: usize, isStrict: bool): bool {
  reading.allowance = decodedBytes
  let p = start
  for (let index: usize = 0; index < count && p; index++) {
    p = skip(program, load<u32>(program), p, start + length, 0, isStrict)
    store<u32>(ends + (index << 2), p - start)
  }
  return p === start + length
}
