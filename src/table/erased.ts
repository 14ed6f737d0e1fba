import { crc32 } from '@node-rs/crc32'
import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError } from '../core/errors.ts'
import { jsonOf } from '../core/json.ts'
import { OffsetSet } from '../core/offset-set.ts'
import { countBelow } from '../core/search.ts'
import { jsonBytes } from '../store/json.ts'
import type { EpochName } from './adjustments.ts'
import type { Pending } from './commit.ts'
import { cutBetween, type Epoch, epochsByPartition, ofSameTopic } from './epochs.ts'
import { ERASED_MARK } from './marks.ts'
import { epochName, partitionKey } from './positions.ts'
import { ERASED_FOLDER, erasedPath } from './side-paths.ts'
import type { Change, MarkChange, Table } from './table.ts'

// The topic still holds an event that was erased, purged or deleted on purpose, so a rewind or a reload would bring it
// back. The dataset therefore remembers where such events were, and nothing of what they held. The record is one side
// file, which a mark of the home table names. Each change writes the whole record again, under a higher number.

/** Rising, in pairs: a run's first offset, and the one after its last. */
type Bounds = number[]

/** By `epochName`. */
type Erased = Record<string, Bounds>

/** The record as of one version of the home table. */
export class ErasedPositions {
  private epochs: Map<string, Epoch[]> | undefined

  private constructor(
    private readonly home: Table,
    /** Fences a commit if the record has grown since. */
    readonly guard: MarkChange,
    readonly stored: Erased,
  ) {}

  /** It may refresh the table. */
  static async open(home: Table): Promise<ErasedPositions> {
    const number = home.mark(ERASED_MARK)
    const guard = { key: ERASED_MARK, expect: number }
    if (number === undefined) return new ErasedPositions(home, guard, {})
    const stored = decode(await home.state.get(erasedPath(number)))
    if (stored) return new ErasedPositions(home, guard, stored)
    await home.refresh()
    if (home.mark(ERASED_MARK) !== number) return ErasedPositions.open(home)
    throw new NeedsAttentionError(
      `${home.state.url}/${erasedPath(number)} is missing or damaged, and only it tells which events were erased: ` +
        'restore it from a backup, or give it up, after which a rewind or a reload lands those events again',
      { remedy: commandLine`dlq accept-loss` },
    )
  }

  /** Gives up a record that `open` has refused. */
  static forget(home: Table): Promise<void> {
    return home.state.put(erasedPath(home.mark(ERASED_MARK) as number), [jsonBytes({})])
  }

  /** Tells the offsets at which this epoch would read an erased event. Undefined if there is none. */
  in(position: EpochName): ((offset: number) => boolean) | undefined {
    const { stored } = this
    if (this.guard.expect === undefined) return undefined
    this.epochs ??= epochsByPartition(this.home)
    const epochs = ofSameTopic(this.epochs.get(partitionKey(position)) ?? [], position.epoch)
    const own = epochs.findIndex(({ epoch }) => epoch === position.epoch)
    const parts = epochs.flatMap((epoch, at) => {
      const bounds = stored[epochName(epoch)]
      return bounds ? { bounds, cut: cutBetween(epochs, at, own) } : []
    })
    if (parts.length === 0) return undefined
    return (offset) => parts.some(({ bounds, cut }) => offset < cut && holds(bounds, offset))
  }
}

/** Positions that a commit of the home table adds to the record. */
export class Erasures implements Pending {
  private readonly offsets = new Map<string, OffsetSet>()
  private number: number | undefined

  constructor(private readonly home: Table) {}

  get isEmpty(): boolean {
    return this.offsets.size === 0
  }

  add(epoch: EpochName, offset: number): void {
    const name = epochName(epoch)
    const offsets = this.offsets.get(name) ?? new OffsetSet()
    this.offsets.set(name, offsets)
    offsets.add(offset)
  }

  async prepare(): Promise<Change> {
    if (this.isEmpty) return { marks: [] }
    const { state } = this.home
    const { guard, stored } = await ErasedPositions.open(this.home)
    for (const [name, offsets] of this.offsets) stored[name] = union(stored[name] ?? [], offsets)
    const bytes = encode(stored)
    let number = (guard.expect ?? 0) + 1
    while (!(await state.putIfAbsent(erasedPath(number), bytes))) number++
    this.number = number
    return {
      marks: [{ ...guard, next: number }],
      sideFiles: [{ store: state, path: erasedPath(number), size: bytes.length }],
    }
  }

  /** No commit can name a lower number any more. */
  async landed(): Promise<void> {
    const { number, home } = this
    for (const { path } of number === undefined ? [] : await home.state.list(ERASED_FOLDER))
      if (Number(/(\d+)\.json$/.exec(path)?.[1]) < (number as number)) await home.state.delete(path)
  }

  async discard(): Promise<void> {
    if (this.number !== undefined) await this.home.state.delete(erasedPath(this.number)).catch(() => {})
  }
}

const checksumOf = (offsets: Erased) => crc32(JSON.stringify(offsets))
const encode = (offsets: Erased) => jsonBytes({ offsets, checksum: checksumOf(offsets) })

/** A changed digit would drop an event that nobody erased. */
function decode(bytes: Buffer | null): Erased | undefined {
  if (bytes?.toString().trim() === '{}') return {}
  const { offsets, checksum } = (jsonOf(bytes) ?? {}) as { offsets?: Erased; checksum?: number }
  return offsets && checksum === checksumOf(offsets) ? offsets : undefined
}

const holds = (bounds: Bounds, offset: number) => countBelow(bounds, offset + 1) % 2 === 1

function union(bounds: Bounds, offsets: OffsetSet): Bounds {
  const joined: Bounds = []
  function append(start: number, end: number) {
    const last = joined.length - 1
    if (start <= joined[last]) joined[last] = Math.max(joined[last], end)
    else joined.push(start, end)
  }
  let at = 0
  for (const [start, end] of offsets.runs()) {
    for (; bounds[at] <= start; at += 2) append(bounds[at], bounds[at + 1])
    append(start, end)
  }
  for (; at < bounds.length; at += 2) append(bounds[at], bounds[at + 1])
  return joined
}
