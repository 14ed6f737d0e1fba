import { Bytes, report, stage } from './memory'

// Offsets and times mostly share their high bytes with the value before. A general compressor has to search for that at
// every value. This says so in snappy's terms without a search: the low bytes as a literal, the others as a copy from
// eight bytes back.

const block = changetype<Bytes>(memory.data(offsetof<Bytes>()))

const LONG_LITERAL = 0xfc
const SHORT_COPY = 1
const LONG_COPY = 2

/** Compresses the page on the stage, which ends in `count` plain longs. Reports the address and size of the snappy block. */
export function compressLongs(count: usize): void {
  const end = stage.end
  let out = block.restart(stage.length + count + 16)
  let size = stage.length
  for (; size >= 0x80; size >>= 7) store<u8>(out++, size | 0x80)
  store<u8>(out++, size)

  // The levels and the first value.
  let copyFrom = end - ((count - 1) << 3)
  const head = copyFrom - stage.start
  store<u8>(out, LONG_LITERAL)
  store<u32>(out, head - 1, 1)
  memory.copy(out + 5, stage.start, head)
  out += 5 + head

  for (let at = copyFrom; at < end; at += 8) {
    const value = load<u64>(at)
    const difference = value ^ load<u64>(at - 8)
    if (!difference) continue
    out = inline.always(writeCopy(out, at - copyFrom))
    // A copy of under four bytes would save nothing.
    const length: usize = difference >> 32 ? 8 : usize(71 - clz(difference)) >> 3
    store<u8>(out, (length - 1) << 2)
    store<u64>(out, value, 1)
    out += 1 + length
    copyFrom = at + length
  }
  report(0, block.start)
  report(1, writeCopy(out, end - copyFrom) - block.start)
}

/** `length` is 0, or at least 4. */
function writeCopy(start: usize, length: usize): usize {
  if (length - 4 < 8) {
    store<u16>(start, (8 << 8) | ((length - 4) << 2) | SHORT_COPY)
    return start + 2
  }
  let out = start
  for (let left = length; left; left -= min<usize>(left, 64), out += 3)
    store<u32>(out, (8 << 8) | ((min<usize>(left, 64) - 1) << 2) | LONG_COPY)
  return out
}
