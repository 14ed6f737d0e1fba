import { areSame, copy, hashOf } from './bytes'
import { Column } from './column'
import { Bytes, results } from './memory'

// A column's strings start out as ids into a dictionary, and turn plain if that stops paying. The row pass only notes
// where they are. They are then absorbed a column at a time, which keeps one dictionary in the processor's cache.

/** Ids are 16 bits wide. */
export const MOST_ENTRIES: usize = 1 << 16
const MOST_DICTIONARY_BYTES: usize = 4 << 20
/** From here on, a dictionary may be full by the time that it is next looked at. */
const CROWDED_ENTRIES: usize = (MOST_ENTRIES / 4) * 3
/** Lookups among so many miss the processor's cache. Unless they halve the size, the compressor does as well for less. */
const COSTLY_ENTRIES: usize = MOST_ENTRIES / 2
const GROUPS_PER_TRY: u8 = 15

const BATCH: usize = 1024
const HASHES = memory.data(1024 * 4, 16)
/** A table larger than this is unlikely to be in the processor's cache. */
const CACHED_SLOT_BYTES: usize = 64 << 10

const spare = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/** Whether so few of the values so far have repeated that there are more distinct ones than a dictionary could hold. */
export function rarelyRepeat(entries: usize, values: usize): bool {
  return values >= 4096 && values - entries < entries >> 5
}

function halvesSize(column: Column): bool {
  return column.usesDictionary && (column.list.length + column.values.length) * 2 <= column.plainBytes
}

/** A longer row group would not make plain strings smaller, and they would leave the processor's cache. */
const ENOUGH_PLAIN_BYTES: usize = 16 << 20

/** Whether the row group should end: a dictionary that pays is about to be given up for want of ids, or texts are long. */
export function isCrowded(column: Column): bool {
  return column.list.length >= ENOUGH_PLAIN_BYTES || (column.listed >= CROWDED_ENTRIES && halvesSize(column))
}

/** Call before `clear`, if the next values are likely to be like these. */
export function judgeDictionary(column: Column): void {
  if (column.plainGroups) column.plainGroups--
  else if (column.usesDictionary && column.listed >= COSTLY_ENTRIES && !halvesSize(column))
    column.plainGroups = GROUPS_PER_TRY
}

export function absorb(column: Column): void {
  let span = column.noted.start
  const end = column.noted.end
  while (span < end && column.usesDictionary) span = intern(column, span, min(end, span + BATCH * 8))
  for (; span < end; span += 8) inline.always(addToList(column, load<u32>(span), load<u32>(span, 4)))
  column.noted.clear()
}

function addToList(column: Column, start: usize, length: usize): void {
  const at = column.list.extend(length + 4)
  column.starts.push<u32>(u32(at - column.list.start))
  store<u32>(at, length)
  inline.always(copy(at + 4, start, length))
}

/** Returns how far it came in the noted strings before the dictionary was given up. */
function intern(column: Column, first: usize, end: usize): usize {
  const count = (end - first) >> 3
  for (let index: usize = 0; index < count; index++) {
    const span = first + (index << 3)
    store<u32>(HASHES + (index << 2), inline.always(hashOf(load<u32>(span), load<u32>(span, 4))) >> 8)
  }
  if (!column.slots.length) growSlots(column)
  if (column.slots.length > CACHED_SLOT_BYTES) prefetch(column, count)
  let ids = column.values.reserve(count << 1)
  let bytes: usize = 0
  let span = first
  for (let hash = HASHES; span < end; span += 8, hash += 4, ids += 2) {
    const length = load<u32>(span, 4)
    const id = inline.always(idOf(column, load<u32>(span), length, load<u32>(hash)))
    if (id < 0) break
    store<u16>(ids, id)
    bytes += length
  }
  column.values.end = ids
  column.internedBytes += bytes
  if (span < end || rarelyRepeat(column.listed, column.count)) giveUpDictionary(column)
  return span
}

/** Touches what `idOf` will read. In a loop this tight, the processor waits for many places in memory at once. */
function prefetch(column: Column, count: usize): void {
  const slots = column.slots.start
  const mask = column.slots.length - 8
  const list = column.list.start
  let sum: u32 = 0
  for (let index: usize = 0; index < count; index++) {
    const value = list + (load<u32>(slots + ((load<u32>(HASHES + (index << 2)) << 3) & mask)) & 0xffffff)
    sum += load<u8>(value) + load<u8>(value, 31)
  }
  // Else the loop would be optimised away.
  store<u32>(results, sum, 15 * 8)
}

/**
 * Finds or gives an id; -1 if there is no room for another. A slot holds, from the top, 24 bits of the string's hash, its
 * id in 16, and in 24 where its bytes are in the list.
 */
function idOf(column: Column, start: usize, length: usize, hash: u32): i32 {
  const mask = column.slots.length - 8
  let at = (usize(hash) << 3) & mask
  for (; load<u64>(column.slots.start + at); at = (at + 8) & mask) {
    const slot = load<u64>(column.slots.start + at)
    if (u32(slot >> 40) !== hash) continue
    const known = column.list.start + (usize(slot) & 0xffffff)
    if (load<u32>(known - 4) === length && inline.always(areSame(known, start, length))) return i32(u16(slot >> 24))
  }
  return insert(column, at, start, length, hash)
}

function insert(column: Column, at: usize, start: usize, length: usize, hash: u32): i32 {
  const id = column.listed
  const place = column.list.length + 4
  if (id === MOST_ENTRIES || place + length > MOST_DICTIONARY_BYTES) return -1
  store<u64>(column.slots.start + at, (u64(hash) << 40) | (u64(id) << 24) | u64(place))
  addToList(column, start, length)
  // A quarter full; or half, where the table would crowd the cache.
  if (id << (id < 8192 ? 5 : 4) > column.slots.length) growSlots(column)
  return i32(id)
}

function growSlots(column: Column): void {
  const before = column.slots.length
  spare.clear()
  spare.append(column.slots.start, before)
  const size = before < 32 << 10 ? max(before * 4, 128) : before * 2
  const slots = column.slots.restart(size)
  memory.fill(slots, 0, size)
  for (let from = spare.start; from < spare.end; from += 8) {
    const slot = load<u64>(from)
    if (!slot) continue
    let at = (usize(slot >> 40) << 3) & (size - 8)
    while (load<u64>(slots + at)) at = (at + 8) & (size - 8)
    store<u64>(slots + at, slot)
  }
}

function giveUpDictionary(column: Column): void {
  if (column.listed >= COSTLY_ENTRIES) column.plainGroups = GROUPS_PER_TRY + 1
  turnPlain(column)
}

export function turnPlain(column: Column): void {
  // A dictionary in which no value repeats is the plain values, in order.
  if (column.listed < column.count) {
    const listBytes = column.list.length
    spare.clear()
    spare.append(column.list.start, listBytes)
    spare.append(column.starts.start, column.starts.length)
    column.list.clear()
    column.starts.clear()
    for (let id = column.values.start; id < column.values.end; id += 2) {
      const value = spare.start + load<u32>(spare.start + listBytes + (usize(load<u16>(id)) << 2))
      addToList(column, value + 4, load<u32>(value))
    }
  }
  column.values.clear()
  column.slots.clear()
  column.usesDictionary = false
}

/** It may absorb what has been noted. */
export function addRepeated(column: Column, start: usize, length: usize, times: usize): void {
  column.note(start, length)
  const more = times - 1
  if (more > 8) absorb(column)
  if (more <= 8 || !column.usesDictionary) {
    for (let left = more; left; left--) column.note(start, length)
    return
  }
  const id = i16x8.splat(load<i16>(column.values.end - 2))
  for (let at = column.values.extend(more << 1); at < column.values.end; at += 16) v128.store(at, id)
  column.internedBytes += more * length
}

/** For each entry of a dictionary that is being picked from: its id in the column plus one, and its length. Zeros between uses. */
const translation = changetype<Bytes>(memory.data(offsetof<Bytes>()))

/**
 * Adds the strings of another dictionary that `count` ids pick. Each is looked up once, however often it is picked.
 * @param isLast whether the column is empty and gets no more values after these, which saves looking them up at all
 */
export function addPicked<Id>(
  column: Column,
  list: usize,
  starts: usize,
  entries: usize,
  picks: usize,
  count: usize,
  isLast: bool,
): void {
  if (entries === 1 && count) {
    addRepeated(column, list + 4, load<u32>(list), count)
    absorb(column)
    return
  }
  const end = picks + count * sizeof<Id>()
  let pick = picks
  if (column.usesDictionary) {
    if (translation.length < entries << 3) memory.fill(translation.restart(entries << 3), 0, entries << 3)
    if (!isLast && !column.slots.length) growSlots(column)
    const known = translation.start
    let ids = column.values.reserve(count << 1)
    let bytes: usize = 0
    for (; pick < end; pick += sizeof<Id>(), ids += 2) {
      const entry = usize(load<Id>(pick))
      if (!load<u32>(known + (entry << 3))) {
        const value = list + load<u32>(starts + (entry << 2))
        const length = load<u32>(value)
        if (isLast) inline.always(addToList(column, value + 4, length))
        const id = isLast ? i32(column.listed) - 1 : idOf(column, value + 4, length, hashOf(value + 4, length) >> 8)
        if (id < 0) break
        store<u32>(known + (entry << 3), id + 1)
        store<u32>(known + (entry << 3), length, 4)
      }
      store<u16>(ids, load<u32>(known + (entry << 3)) - 1)
      bytes += load<u32>(known + (entry << 3), 4)
    }
    column.values.end = ids
    column.internedBytes += bytes
    if (entries < count) memory.fill(known, 0, entries << 3)
    else for (let at = picks; at < pick; at += sizeof<Id>()) store<u32>(known + (usize(load<Id>(at)) << 3), 0)
    if (pick < end) giveUpDictionary(column)
  }
  for (; pick < end; pick += sizeof<Id>()) {
    const value = list + load<u32>(starts + (usize(load<Id>(pick)) << 2))
    addToList(column, value + 4, load<u32>(value))
  }
}

/** Adds strings of another list, in the order of their starts. */
export function addListed(column: Column, list: usize, starts: usize, count: usize): void {
  for (let index: usize = 0; index < count; index++) {
    const value = list + load<u32>(starts + (index << 2))
    column.note(value + 4, load<u32>(value))
    if (column.noted.length === BATCH * 8) absorb(column)
  }
  absorb(column)
}

/** So few keys are compared in pairs quicker than they are hashed. */
const FEW_KEYS: usize = 12

/** Whether the last noted strings differ from each other, as the keys of a map must. */
export function lastAreDistinct(column: Column, count: usize): bool {
  const end = column.noted.end
  const first = end - (count << 3)
  if (count <= FEW_KEYS) {
    for (let span = first + 8; span < end; span += 8)
      for (let other = first; other < span; other += 8) if (spansAreSame(span, other)) return false
    return true
  }
  const size = usize(8) << (32 - clz(count))
  const slots = spare.restart(size)
  memory.fill(slots, 0, size)
  for (let span = first; span < end; span += 8) {
    let at = (usize(hashOf(load<u32>(span), load<u32>(span, 4))) << 2) & (size - 4)
    for (; load<u32>(slots + at); at = (at + 4) & (size - 4))
      if (spansAreSame(span, load<u32>(slots + at))) return false
    store<u32>(slots + at, span)
  }
  return true
}

function spansAreSame(a: usize, b: usize): bool {
  return load<u32>(a, 4) === load<u32>(b, 4) && areSame(load<u32>(a), load<u32>(b), load<u32>(a, 4))
}
