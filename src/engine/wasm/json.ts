import { areSame, copy, hashOf } from './bytes'
import * as code from './codes'
import { Column } from './column'
import { convert } from './host'
import { isoTime, readIsoTime } from './iso-time'
import * as json from './json-codes'
import { NO_INTEGER, readNumber, writtenDouble, writtenFloat, writtenInteger } from './json-numbers'
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  closeLooseKeys,
  isFalse,
  isWord,
  looseKeys,
  NULL,
  OPEN_ARRAY,
  OPEN_OBJECT,
  passComma,
  readKey,
  skipValue,
  startsNumber,
  TRUE,
} from './json-skip'
import { afterMark, failAt, peek, plainEnd, QUOTE, readString, skipSpace, text } from './json-text'
import { loneSuspect, notice } from './json-watch'
import { fillGaps, Members } from './members'
import { Bytes, make } from './memory'
import { lastAreDistinct } from './strings'
import { addIsoTime, addTimeCount } from './times'
import { reading } from './wire'

/**
 * Reads one value into the columns of one place in a schema. A program is a tree of these, no deeper than columns nest.
 * Places in it count from its start, and columns from the first.
 */
@unmanaged
class Node {
  op: i32
  column: usize
  strings: i32
  numbers: i32
  /** A null gives the columns from `nullsFrom` up to `nullsTo` this level. */
  nullDef: i32
  nullsFrom: usize
  nullsTo: usize
}

@unmanaged
class Scalar extends Node {
  /** Takes the text of a number that the engine does not convert, or a string's characters. */
  numberConverter: u32
  stringConverter: u32
  /** A number is multiplied by ten to this power; or the digits of a time's unit. */
  scale: i32
  most: u64
  symbols: usize
}

/** An array, or a map, whose `column` has the keys. */
@unmanaged
class Collection extends Node {
  item: usize
  rep: u32
  weight: u32
  /** The columns up to `to` have this level if it is empty. */
  def: u32
  to: usize
}

/** Is followed by the place of each option. The first that takes the value's kind has it, and the others are gaps. */
@unmanaged
class Choice extends Node {
  members: usize
  count: usize
}

/**
 * The bytes that came last between one value of an object and the next, or before the first, and whose value that was.
 * Producers seldom change their order or their spacing, so one comparison mostly stands for reading and finding a key.
 */
@unmanaged
class Link {
  length: usize
  key: Key
  // Room for the bytes.
  first: u64
  second: u64
  third: u64
  fourth: u64
}

/** An object's key, or an enum's symbol. Its link leads to the key after it. */
@unmanaged
class Key extends Link {
  name: usize
  nameLength: usize
  /** Its place among the `Members`. */
  index: usize
  node: usize
  /** The JSON that stands for a missing value; or the symbol that lands for this one. */
  value: usize
  valueLength: usize
}

/** The engine fills the hash table, as only it knows the hash. */
@unmanaged
class Keys {
  first: usize
  count: usize
  /** The first so many have a `value`. */
  withValues: usize
  slots: usize
  mask: usize
  isHashed: u32

  @inline
  at(index: usize): Key {
    return changetype<Key>(program + this.first + index * offsetof<Key>())
  }
}

@unmanaged
class Struct extends Node {
  members: usize
  keys: usize
  link: usize
  others: i32
  /** The column that has the members which are kept as text. It is the first of the `Members`. */
  rest: usize
  /** Whether a value that its own column can never take is kept so too. */
  keepsConflicts: u32
}

/** Has a list of states, or of notices. */
@unmanaged
class Watcher extends Node {
  inner: usize
  count: usize
  first: usize
}

let program: usize = 0
let columns: usize = 0
let row: usize = 0
/** Whether the failure lies inside an object that has begun to fill its columns. */
let isHalfRead = false

/** The start and the length of each member that is to go to a column of other keys. */
const kept = changetype<Bytes>(memory.data(offsetof<Bytes>()))

const SECONDS_PER_DAY = 86_400

/** Reads one JSON text into a row. Returns its end, or 0. */
export function readJson(address: usize, firstColumn: usize, rows: usize, start: usize, end: usize): usize {
  program = address
  columns = firstColumn
  row = rows
  isHalfRead = false
  looseKeys.noted.clear()
  kept.clear()
  const root = nodeAt(load<u32>(address))
  let p = readValue(root, afterMark(start, end), end, 0)
  if (p) p = skipSpace(p, end)
  return p && p !== end ? blame(root, failAt(json.AFTER_VALUE, p)) : p
}

function nodeAt(place: usize): Node {
  return changetype<Node>(program + place)
}

function columnOf(node: Node): Column {
  return changetype<Column>(columns + node.column)
}

/** Passes `next` on. If that is 0, the failure is this node's, unless it is that of one inside it. */
function blame(node: Node, next: usize): usize {
  if (!next && !reading.step) reading.step = changetype<usize>(node) - program
  return next
}

function addLevels(from: usize, to: usize, rep: u8, def: u8): void {
  for (let at = from; at < to; at += code.COLUMN_SIZE) changetype<Column>(columns + at).addLevels(row, rep, def)
}

/** `readValue`, with the common scalars first. It is inlined. */
function readItem(node: Node, p: usize, end: usize, rep: u8): usize {
  const column = columnOf(node)
  const first = peek(p, end)
  if (first === QUOTE) {
    const start = p + 1
    const quote = inline.always(plainEnd(start, end))
    if (peek(quote, end) === QUOTE) {
      const isText = node.strings === json.AS_TEXT
      if (isText) column.note(start, quote - start)
      if (isText || (node.strings === json.AS_INSTANT && addIsoTime(column, start, quote - start, false))) {
        column.addLevels(row, rep, column.def)
        return quote + 1
      }
    }
  } else if (node.numbers) {
    const scalar = changetype<Scalar>(node)
    if (startsNumber(first)) return inline.always(addNumber(scalar, p, end, rep))
  } else if (node.op === json.BOOLEAN && inline.always(startsBoolean(p, end)))
    return inline.always(addBoolean(column, p, rep))
  return readValue(node, p, end, rep)
}

/** Whether the value that has just failed is sound as far as it was read, and has left no trace. */
function isConflict(): bool {
  const defect = reading.defect
  return !isHalfRead && (defect === json.OTHER_KIND || defect === code.DOES_NOT_FIT || defect === code.UNKNOWN_SYMBOL)
}

function readValue(node: Node, start: usize, end: usize, rep: u8): usize {
  const p = inline.always(skipSpace(start, end))
  const first = peek(p, end)
  const op = node.op
  if (op === json.OBJECT && first === OPEN_OBJECT) {
    const after = readObject(changetype<Struct>(node), p, end, rep)
    if (!after) isHalfRead = true
    return blame(node, after)
  }
  if (op >= json.WATCH) return readWatched(changetype<Watcher>(node), p, end, rep)
  if ((op === json.ARRAY && first === OPEN_ARRAY) || (op === json.MAP && first === OPEN_OBJECT))
    return blame(node, readItems(changetype<Collection>(node), p, end, rep))
  if (node.numbers && startsNumber(first)) return addNumber(changetype<Scalar>(node), p, end, rep)
  if (isWord(NULL, p, end) && node.nullDef !== json.NULL_BY_OPTION) {
    if (node.nullDef === json.NEVER_NULL) return blame(node, failAt(json.OTHER_KIND, p))
    addLevels(node.nullsFrom, node.nullsTo, rep, u8(node.nullDef))
    return p + 4
  }
  const column = columnOf(node)
  let next: usize = 0
  if (op === json.BOOLEAN && startsBoolean(p, end)) return addBoolean(column, p, rep)
  if (node.strings && first === QUOTE) next = addString(changetype<Scalar>(node), p, end)
  else if (op === json.CHOICE) return blame(node, choose(changetype<Choice>(node), p, end, rep))
  else if (op === json.PRESENT && first === OPEN_OBJECT) {
    next = readObject(changetype<Struct>(node), p, end, rep)
    if (next) column.add(1)
  } else {
    next = skipValue(p, end, 0)
    if (op === json.PASS_OVER) return blame(node, next)
    if (next && op === json.VERBATIM) column.note(p, next - p)
    else if (next) next = failAt(op === json.GUESS ? json.NEEDS_WIDER : json.OTHER_KIND, p)
  }
  if (next) column.addLevels(row, rep, column.def)
  return blame(node, next)
}

function readWatched(node: Watcher, p: usize, end: usize, rep: u8): usize {
  if (node.op === json.NOTICE) {
    notice(program, node.first, node.count, p, end)
    return readItem(nodeAt(node.inner), p, end, rep)
  }
  memory.fill(program + node.first, 0, node.count << 2)
  const next = readValue(nodeAt(node.inner), p, end, rep)
  const step = next ? loneSuspect(program + node.first, node.count) : 0
  if (!step) return next
  failAt(code.MISMATCH, next)
  reading.step = step
  return 0
}

function startsBoolean(p: usize, end: usize): bool {
  return isWord(TRUE, p, end) | isFalse(p, end)
}

function addBoolean(column: Column, p: usize, rep: u8): usize {
  const isTrue = load<u32>(p) === TRUE
  column.add(u64(isTrue))
  column.addLevels(row, rep, column.def)
  return p + 5 - usize(isTrue)
}

function addNumber(node: Scalar, p: usize, end: usize, rep: u8): usize {
  const next = inline.always(readNumber(p, end))
  if (!next) return blame(node, 0)
  const column = columnOf(node)
  if (!inline.always(addWritten(node, column)) && !addConverted(node.numberConverter, column, p, next, p))
    return blame(node, 0)
  column.addLevels(row, rep, column.def)
  return next
}

/** Returns false to leave the number to the converter. */
function addWritten(node: Scalar, column: Column): bool {
  const numbers = node.numbers
  if (numbers === json.AS_INTEGER) {
    const scale = node.scale
    const most = node.most
    const value = inline.always(writtenInteger(scale, most))
    if (value === NO_INTEGER) return false
    if (column.width < 16) column.add(value)
    else {
      column.values.push<i64>(value >> 63)
      column.values.push<i64>(bswap(value))
    }
    return true
  }
  if (numbers === json.AS_DOUBLE) {
    const value = inline.always(writtenDouble())
    if (!Number.isNaN(value)) column.add(reinterpret<u64>(value))
    return !Number.isNaN(value)
  }
  if (numbers === json.AS_FLOAT) {
    const value = writtenFloat()
    if (!Number.isNaN(value)) column.add(reinterpret<u32>(value))
    return !Number.isNaN(value)
  }
  if (numbers !== json.AS_TIME_COUNT) return false
  const count = writtenInteger(0, node.most)
  return count !== NO_INTEGER && addTimeCount(column, count, node.scale)
}

function addConverted(converter: u32, column: Column, start: usize, end: usize, position: usize): bool {
  const length = convert(program, converter, changetype<usize>(column), start, end)
  return length >= 0 || !!failAt(length, position)
}

function addString(node: Scalar, p: usize, end: usize): usize {
  const next = readString(p, end, true)
  if (!next) return 0
  const column = columnOf(node)
  switch (node.strings) {
    case json.AS_TEXT:
      column.note(text.start, text.length)
      return next
    case json.AS_SYMBOL: {
      const symbols = changetype<Keys>(program + node.symbols)
      let symbol = findKey(symbols)
      if (!symbol && symbols.withValues) symbol = symbols.at(0)
      if (!symbol) return failAt(code.UNKNOWN_SYMBOL, p)
      column.note(program + symbol.name, symbol.nameLength)
      return next
    }
    case json.AS_DATE:
      if (!readIsoTime(text.start, text.length) || isoTime.hasTime) break
      column.add(isoTime.seconds / SECONDS_PER_DAY)
      return next
    case json.CONVERTED:
      return addConverted(node.stringConverter, column, text.start, text.start + text.length, p) ? next : 0
    default:
      if (addIsoTime(column, text.start, text.length, node.strings === json.AS_LOCAL_TIME)) return next
  }
  return failAt(code.DOES_NOT_FIT, p)
}

function choose(node: Choice, p: usize, end: usize, rep: u8): usize {
  const members = changetype<Members>(program + node.members)
  for (let index: usize = 0; index < node.count; index++) {
    const next = readValue(nodeAt(load<u32>(changetype<usize>(node) + (index << 2), offsetof<Choice>())), p, end, rep)
    if (next) {
      members.begin()
      members.see(index)
      return fillGaps(members, program, columns, row, rep) ? next : 0
    }
    if (!isConflict()) return 0
  }
  return node.count ? 0 : failAt(json.OTHER_KIND, p)
}

function readItems(node: Collection, start: usize, end: usize, outerRep: u8): usize {
  const isMap = node.op === json.MAP
  const close: u32 = isMap ? CLOSE_OBJECT : CLOSE_ARRAY
  const item = nodeAt(node.item)
  const keys = columnOf(node)
  let p = inline.always(skipSpace(start + 1, end))
  let rep = outerRep
  let count: usize = 0
  for (; peek(p, end) !== close; count++) {
    if (count) p = inline.always(passComma(p, end))
    if (p && isMap) p = readKey(p, end)
    if (!p) return 0
    if (!reading.charge(node.weight)) return failAt(code.TOO_LARGE, p)
    if (isMap) {
      keys.note(text.start, text.length)
      keys.addLevels(row, rep, keys.def)
    }
    p = inline.always(readItem(item, p, end, rep))
    if (!p) return takeBackItems(node, count)
    p = inline.always(skipSpace(p, end))
    rep = u8(node.rep)
  }
  if (!count) addLevels(node.column, node.to, rep, u8(node.def))
  return isMap && !lastAreDistinct(keys, count) ? failAt(code.DUPLICATE_KEY, start) : p + 1
}

/** After so many items, the next has failed. A map has its key already. */
function takeBackItems(node: Collection, count: usize): usize {
  if (!isConflict()) return 0
  for (let at = node.column; at < node.to; at += code.COLUMN_SIZE)
    changetype<Column>(columns + at).takeBack(count + usize(node.op === json.MAP && at === node.column), u8(node.rep))
  return 0
}

/** Whether the link's bytes are at `p`, with a value after them. */
function follows(link: Link, p: usize, end: usize): bool {
  const bytes = changetype<usize>(link) + offsetof<Link>('first')
  const equal =
    i8x16.bitmask(i8x16.eq(v128.load(p), v128.load(bytes))) |
    (i8x16.bitmask(i8x16.eq(v128.load(p, 16), v128.load(bytes, 16))) << 16)
  return min(usize(ctz(~equal)), end - p) >= link.length
}

function remember(link: Link, key: Key, start: usize, end: usize): void {
  const bytes = changetype<usize>(link) + offsetof<Link>('first')
  link.key = key
  link.length = end - start
  v128.store(bytes, v128.load(start))
  v128.store(bytes, v128.load(start, 16), 16)
}

function readObject(node: Struct, start: usize, end: usize, rep: u8): usize {
  const members = changetype<Members>(program + node.members)
  const keys = changetype<Keys>(program + node.keys)
  members.begin()
  let link = changetype<Link>(program + node.link)
  const keptBefore = kept.length
  let others: usize = 0
  let p = start + 1
  while (true) {
    const from = p
    let key = link.key
    if (inline.always(follows(link, p, end))) p += link.length
    else {
      const isFirst = p === start + 1
      p = inline.always(skipSpace(p, end))
      if (peek(p, end) === CLOSE_OBJECT) break
      const name = isFirst ? p : inline.always(passComma(p, end))
      p = name ? inline.always(readKey(name, end)) : 0
      if (!p) return 0
      const found = inline.always(findKey(keys))
      if (!found) {
        p = readOther(node, name, p, end)
        if (!p) return 0
        others++
        // The first link has no comma, so it cannot serve for the next key.
        link = changetype<Link>(program + node.link + offsetof<Link>())
        continue
      }
      key = found
      remember(link, key, from, p)
    }
    const value = nodeAt(key.node)
    if (!members.see(key.index)) return blame(value, failAt(code.DUPLICATE_KEY, p))
    const next = inline.always(readItem(value, p, end, rep))
    p = next ? next : keepConflict(node, value, from, p, end, rep)
    if (!p) return 0
    link = key
  }
  if (others && !closeLooseKeys(others, start)) return 0
  if (kept.length > keptBefore && !addKept(node, keptBefore, rep, p)) return 0
  if (keys.withValues && !addDefaults(keys, members, rep)) return 0
  if (fillGaps(members, program, columns, row, rep)) return p + 1
  reading.position = p
  return 0
}

/** The key that is the text, if any. */
function findKey(keys: Keys): Key | null {
  if (!keys.isHashed) hashKeys(keys)
  const start = text.start
  const length = text.length
  let at = usize(inline.always(hashOf(start, length))) >> 8
  while (true) {
    const key = load<Key | null>(program + keys.slots + ((at++ & keys.mask) << 2))
    if (!key) return null
    const name = program + key.name
    if (key.nameLength === length && inline.always(areSame(name, start, length))) return key
  }
}

function hashKeys(keys: Keys): void {
  for (let index: usize = 0; index < keys.count; index++) {
    const key = keys.at(index)
    let at = usize(hashOf(program + key.name, key.nameLength)) >> 8
    while (load<u32>(program + keys.slots + ((at & keys.mask) << 2))) at++
    store<Key>(program + keys.slots + ((at & keys.mask) << 2), key)
  }
  keys.isHashed = 1
}

/** Passes the value at `p` of the key at `name`, which is no member's. */
function readOther(node: Struct, name: usize, p: usize, end: usize): usize {
  if (node.others === json.REFUSE_OTHERS) return failAt(json.UNKNOWN_KEY, name)
  looseKeys.note(text.start, text.length)
  const next = skipValue(p, end, 0)
  if (next && node.others === json.KEEP_OTHERS) keep(name, next)
  return next
}

/** After the value at `p` has failed. Its key is the first string from `from` on. */
function keepConflict(node: Struct, value: Node, from: usize, p: usize, end: usize, rep: u8): usize {
  if (!node.keepsConflicts || !isConflict()) return 0
  const next = blame(value, skipValue(skipSpace(p, end), end, 0))
  if (!next) return 0
  let name = from
  while (load<u8>(name) !== QUOTE) name++
  keep(name, next)
  addLevels(value.nullsFrom, value.nullsTo, rep, u8(value.nullDef))
  return next
}

function keep(start: usize, end: usize): void {
  kept.push<u32>(start)
  kept.push<u32>(end - start)
}

/** Makes one object of the members that have been kept since there were so many bytes of them. */
function addKept(node: Struct, before: usize, rep: u8, position: usize): bool {
  const last = kept.end
  kept.end = kept.start + before
  let length: usize = 1
  for (let span = kept.end; span < last; span += 8) length += 1 + load<u32>(span, 4)
  if (!reading.charge(length)) return !!failAt(code.TOO_LARGE, position)
  const object = make(length)
  let to = object
  for (let span = kept.end; span < last; span += 8) {
    store<u8>(to, span === kept.end ? OPEN_OBJECT : COMMA)
    copy(to + 1, load<u32>(span), load<u32>(span, 4))
    to += 1 + load<u32>(span, 4)
  }
  store<u8>(to, CLOSE_OBJECT)
  const column = changetype<Column>(columns + node.rest)
  column.note(object, length)
  column.addLevels(row, rep, column.def)
  return changetype<Members>(program + node.members).see(0)
}

function addDefaults(keys: Keys, members: Members, rep: u8): bool {
  for (let index: usize = 0; index < keys.withValues; index++) {
    const key = keys.at(index)
    const start = program + key.value
    if (members.see(key.index) && !readValue(nodeAt(key.node), start, start + key.valueLength, rep)) return false
  }
  return true
}
