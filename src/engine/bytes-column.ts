import { ByteList } from './byte-list.ts'
import { Column, FEW } from './column.ts'
import { BATCH, Dictionary, MAX_DICTIONARY_ENTRIES, rarelyRepeat } from './dictionary.ts'
import { grown, NO_IDS, NO_WORDS } from './grow.ts'
import { stage } from './stage.ts'

const DICTIONARY_LIMITS = { values: MAX_DICTIONARY_ENTRIES, bytes: 4 << 20 }
/** From here on, a dictionary may be full by the time that it is next looked at. */
const CROWDED_ENTRIES = MAX_DICTIONARY_ENTRIES * 0.75

/** Lookups among so many miss the processor's cache. Unless they halve the size, the compressor does as well for less. */
const COSTLY_ENTRIES = MAX_DICTIONARY_ENTRIES / 2
const GROUPS_PER_TRY = 15
/** So few keys are compared in pairs quicker than they are hashed. */
const FEW_KEYS = 12

const STAGED = stage.bytes
const batchSpans = new Int32Array(BATCH * 2)
const mapKeys = new Dictionary()
/** For each id of a dictionary that is being picked from, its id in the part, plus one. */
const partIds = new Int32Array(MAX_DICTIONARY_ENTRIES)
let pickedIds = new Uint16Array(0)

/**
 * Strings or binaries. A value is first noted as a place on the stage, and joins the column at the next `absorb`. The
 * values start out as ids into a dictionary, and turn plain if that stops paying.
 */
export class BytesColumn extends Column {
  readonly isText = this.leaf.type === 'string'
  usesDictionary = true
  dictionary = new Dictionary(DICTIONARY_LIMITS)
  ids = NO_IDS
  plain = new ByteList()
  /** A start and a length for each value that has been noted and not yet absorbed. */
  private spans = NO_WORDS
  private noted = 0
  private internedBytes = 0
  /** For how many more row groups no dictionary is tried. */
  private plainGroups = 0

  get plainBytes(): number {
    return this.usesDictionary ? this.internedBytes + this.count * 4 : this.plain.used
  }

  override get heldBytes(): number {
    return Math.max(this.plainBytes, this.dictionary.heldBytes + this.plain.used + this.count * 4)
  }

  /** The list that holds the values: each distinct one, or all of them. */
  get list(): ByteList {
    return this.usesDictionary ? this.dictionary.values : this.plain
  }

  /** Whether a dictionary that pays is about to be given up for want of ids. */
  get isCrowded(): boolean {
    return this.usesDictionary && this.dictionary.values.count >= CROWDED_ENTRIES && this.halvesSize
  }

  private get halvesSize(): boolean {
    return (this.dictionary.values.used + this.count * 2) * 2 <= this.plainBytes
  }

  /** Where in `list` a value stands. */
  placeOf(index: number): number {
    return this.usesDictionary ? this.ids[index] : index
  }

  note(start: number, length: number): void {
    const at = this.noted++ << 1
    if (at === this.spans.length) this.spans = grown(this.spans, at + 2)
    const { spans } = this
    spans[at] = start
    spans[at | 1] = length
  }

  /** As `note`, for bytes that may not be text. Returns false, and notes nothing, if the stage finds that out now. */
  noteChecked(start: number, length: number): boolean {
    if (stage.checksEachText && this.isText && !stage.isText(start, length)) return false
    this.note(start, length)
    return true
  }

  /** Takes in the noted values. Returns false if this is a string column and one of them is not UTF-8. */
  absorb(): boolean {
    const { spans, noted } = this
    this.noted = 0
    if (noted === 0) return true
    const { list } = this
    const checked = list.count
    let done = 0
    while (done < noted && this.usesDictionary) done = this.intern(done, Math.min(noted, done + BATCH))
    if (done < noted) {
      this.plain.append(stage, spans, done, noted)
      this.count += noted - done
    }
    return !this.isText || this.list.isTextFrom(this.list === list ? checked : 0)
  }

  /**
   * As `absorb`, for `count` values that `picks` gives as places among the noted ones, which are in order of first use.
   * Each is looked up once, however often it is picked.
   */
  absorbPicked(picks: Int32Array, count: number): boolean {
    const { spans, noted, dictionary } = this
    const known = dictionary.values.count
    if (noted > pickedIds.length) pickedIds = grown(pickedIds, noted)
    const idOf = pickedIds
    let done = 0
    for (let to = 0; this.usesDictionary && done === to && to < noted; ) {
      to = Math.min(noted, done + BATCH)
      const found = dictionary.intern(spans, done, to)
      idOf.set(found, done)
      done += found.length
    }
    if (done < noted) {
      if (this.usesDictionary) dictionary.truncate(known)
      return this.absorbEach(picks, count)
    }
    this.noted = 0
    this.reserveIds(count)
    const { ids, count: first } = this
    let bytes = 0
    for (let at = 0; at < count; at++) {
      ids[first + at] = idOf[picks[at]]
      bytes += spans[picks[at] * 2 + 1]
    }
    this.count += count
    this.internedBytes += bytes
    return !this.isText || dictionary.values.isTextFrom(known)
  }

  /** For a value that needs no check. It may absorb what has been noted. */
  noteRepeated(start: number, length: number, times: number): void {
    let left = times
    if (times > FEW) {
      this.note(start, length)
      this.absorb()
      left--
      if (this.usesDictionary) {
        this.reserveIds(left)
        this.ids.fill(this.ids[this.count - 1], this.count, this.count + left)
        this.internedBytes += left * length
        this.count += left
        return
      }
    }
    for (; left > 0; left--) this.note(start, length)
  }

  /** Whether the last noted values differ from each other, as the keys of a map must. */
  lastAreDistinct(count: number): boolean {
    const { spans, noted } = this
    if (count <= FEW_KEYS) return areDistinct(spans, noted - count, noted)
    mapKeys.clear()
    for (let from = noted - count; from < noted; from += BATCH)
      mapKeys.intern(spans, from, Math.min(noted, from + BATCH))
    return mapKeys.values.count === count
  }

  emptyLike(): this {
    return new BytesColumn(this.leaf) as this
  }

  /** Takes over the memory of a column that is no longer used. */
  inherit(other: BytesColumn): void {
    this.dictionary = other.dictionary
    this.plain = other.plain
    this.ids = other.ids
    this.clearValues()
  }

  override release(): void {
    super.release()
    this.dictionary = new Dictionary(DICTIONARY_LIMITS)
    this.plain = new ByteList()
    this.ids = NO_IDS
    this.spans = NO_WORDS
  }

  protected dropValues(count: number): void {
    const absorbed = count - this.noted
    this.noted = Math.max(0, -absorbed)
    if (absorbed <= 0) return
    this.count -= absorbed
    if (!this.usesDictionary) {
      this.plain.count = this.count
      return
    }
    // Nothing of a failed event may stay behind in the dictionary.
    let entries = 0
    this.internedBytes = 0
    for (const id of this.ids.subarray(0, this.count)) {
      entries = Math.max(entries, id + 1)
      this.internedBytes += this.dictionary.values.lengthOf(id)
    }
    this.dictionary.truncate(entries)
  }

  /** Call before `clear`, if the next values are likely to be like these. */
  judgeDictionary(): void {
    const isLarge = this.dictionary.values.count >= COSTLY_ENTRIES
    if (isLarge && !(this.usesDictionary && this.halvesSize)) this.plainGroups = GROUPS_PER_TRY
    else this.plainGroups = Math.max(0, this.plainGroups - 1)
  }

  protected clearValues(): void {
    this.count = 0
    this.noted = 0
    this.internedBytes = 0
    this.plain.count = 0
    this.dictionary.clear()
    this.usesDictionary = this.plainGroups === 0
  }

  /** The copy can be encoded, but not added to: its dictionary has values and no index. */
  protected copyValues(source: this, indexes: Int32Array, count: number): void {
    this.usesDictionary = source.usesDictionary
    this.count = count
    let places = count
    if (source.usesDictionary) {
      this.reserveIds(0)
      const { ids } = this
      const sourceIds = source.ids
      places = 0
      // The indexes make way for the distinct ids among them.
      for (let at = 0; at < count; at++) {
        const id = sourceIds[indexes[at]]
        if (partIds[id] === 0) {
          indexes[places++] = id
          partIds[id] = places
        }
        ids[at] = partIds[id] - 1
      }
      for (let at = 0; at < places; at++) partIds[indexes[at]] = 0
    }
    pick(source.list, indexes, places, this.list)
  }

  private absorbEach(picks: Int32Array, count: number): boolean {
    const distinct = this.spans.slice(0, this.noted * 2)
    this.noted = 0
    for (let at = 0; at < count; at++) this.note(distinct[picks[at] * 2], distinct[picks[at] * 2 + 1])
    return this.absorb()
  }

  /** Returns how far the noted values have been taken in. */
  private intern(from: number, to: number): number {
    const { dictionary } = this
    const ids = dictionary.intern(this.spans, from, to)
    this.reserveIds(ids.length)
    this.ids.set(ids, this.count)
    this.count += ids.length
    this.internedBytes += dictionary.lastBytes
    if (from + ids.length < to || rarelyRepeat(dictionary.values.count, this.count)) {
      pick(dictionary.values, Int32Array.from(this.ids.subarray(0, this.count)), this.count, this.plain)
      this.usesDictionary = false
    }
    return from + ids.length
  }

  private reserveIds(more: number): void {
    if (this.count + more > this.ids.length) this.ids = grown(this.ids, this.count + more)
  }
}

function areDistinct(spans: Int32Array, from: number, to: number): boolean {
  const bytes = STAGED
  for (let index = from + 1; index < to; index++) {
    const start = spans[index << 1]
    const length = spans[(index << 1) | 1]
    for (let other = from; other < index; other++) {
      if (spans[(other << 1) | 1] !== length) continue
      const otherStart = spans[other << 1]
      // Keys often differ only at their end.
      let at = length - 1
      while (at >= 0 && bytes[start + at] === bytes[otherStart + at]) at--
      if (at < 0) return false
    }
  }
  return true
}

/** Appends the values at some places of one list to another. */
function pick(source: ByteList, places: Int32Array, count: number, target: ByteList): void {
  const { starts } = source
  for (let from = 0; from < count; from += BATCH) {
    const size = Math.min(BATCH, count - from)
    for (let index = 0; index < size; index++) {
      const place = places[from + index]
      const start = starts[place] + 4
      batchSpans[index << 1] = start
      batchSpans[(index << 1) | 1] = starts[place + 1] - start
    }
    target.append(source, batchSpans, 0, size)
  }
}
