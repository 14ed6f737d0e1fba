import type { PartitionName } from '../core/source.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import type { CauseDigest, LetterCache } from './digest.ts'
import { type CompiledFilter, compileFilter, type LetterFilter } from './filter.ts'
import { withBytesOf } from './large-letter.ts'
import { isPast, offsetReached, type Place } from './ledger.ts'
import {
  type FileGroup,
  groupsOf,
  LetterIndex,
  LettersMovedError,
  type OnUnreadable,
  stopAtUnreadable,
  type UnreadableLettersError,
} from './letter-index.ts'
import type { Letter, StoredLetter } from './stored-letter.ts'

/** Some letters of one epoch, in offset order. */
export interface LetterRun extends PartitionName {
  epoch: number
  letters: StoredLetter[]
  /** What a cache knows of the letters, in their place. */
  known?: CauseDigest[]
}

export interface ReadOptions {
  /** Only letters past this place. */
  after?: Place
  signal?: AbortSignal
  /** Without it, a file that is missing or damaged ends the reading. */
  onUnreadable?: OnUnreadable
  /** Learns each file that is read. One for which it can speak is not read: its run has `known`, and no letters. */
  cache?: LetterCache
  /** The cache then spares only the files that hold no match. */
  needsLetters?: boolean
}

/** The live letters, by topic, partition, epoch and offset. */
export async function* readLetters(table: Table, store: Store, filter: LetterFilter = {}): AsyncIterable<Letter> {
  for await (const { letters } of readLetterRuns(table, store, filter))
    for (const each of letters) yield await each.whole()
}

/** The same, a file at a time. If a purge comes between, it refreshes the table and goes on from where it was. */
export async function* readLetterRuns(
  table: Table,
  store: Store,
  filter: LetterFilter = {},
  { after, signal, cache, needsLetters, onUnreadable = stopAtUnreadable }: ReadOptions = {},
): AsyncIterable<LetterRun> {
  const wants = compileFilter(filter)
  let place = after

  function recall(group: FileGroup) {
    const known = cache?.recall(group, wants)
    return needsLetters && known?.length ? undefined : known
  }

  async function* runsOf(index: LetterIndex, source: PartitionName, all: FileGroup[]) {
    const reached = ({ epoch }: FileGroup) => offsetReached(place, source, epoch)
    const groups = all.filter((group) => group.last > reached(group) && wants.group(source, group))
    const recalled = groups.map((group) => (group.files[0].first > reached(group) ? recall(group) : undefined))
    const unknown = groups.filter((_, at) => recalled[at] === undefined)
    const contents = index.read(source, unknown, onUnreadable)
    for (const [at, group] of groups.entries()) {
      signal?.throwIfAborted()
      const { epoch } = group
      const known = recalled[at]
      if (known === undefined) {
        const [, stored] = (await contents.next()).value as [FileGroup, StoredLetter[] | undefined]
        if (stored) cache?.learn(group, stored)
        const letters = stored ? await matching(wants, { ...source, epoch, letters: stored }, reached(group)) : []
        if (letters.length > 0) yield { ...source, epoch, letters }
      } else yield { ...source, epoch, letters: [], known }
      place = { ...source, epoch, offset: group.last }
    }
  }

  for (;;) {
    try {
      const index = await LetterIndex.open(table, store)
      for (const ledger of index.ledgers.filter(wants.partition)) {
        if (isPast(place, ledger)) continue
        const { files, gap } = await index.survey(ledger)
        if (gap) onUnreadable(gap.error)
        const { topic, partition } = ledger
        yield* runsOf(index, { topic, partition }, groupsOf([...files, ...(gap?.strays ?? [])]))
      }
      return
    } catch (error) {
      if (!(error instanceof LettersMovedError)) throw error
    }
  }
}

/** Those of the run's letters that match, and lie past the offset `reached`. */
export function matching(wants: CompiledFilter, run: LetterRun, reached: number) {
  const choose = () => wants.letters(run, run.epoch, run.letters, reached)
  return wants.needsBytes ? withBytesOf(run.letters, choose) : choose()
}

/**
 * The offsets of the live letters at the table's version, a file at a time. Throws `LettersMovedError` if a purge comes
 * between; and at the end, if a file could not be read.
 */
export async function* readLetterPositions(table: Table, store: Store) {
  const index = await LetterIndex.open(table, store)
  let unreadable: UnreadableLettersError | undefined
  const onUnreadable: OnUnreadable = (error) => {
    unreadable ??= error
  }
  for (const ledger of index.ledgers) {
    const { files, gap } = await index.survey(ledger)
    if (gap) onUnreadable(gap.error)
    for await (const [{ epoch }, letters = []] of index.read(ledger, groupsOf(files), onUnreadable)) {
      const offsets = letters.map(({ offset }) => offset)
      const timestamps = () => letters.map(({ timestamp }) => timestamp)
      yield { topic: ledger.topic, partition: ledger.partition, epoch, offsets, timestamps }
    }
  }
  if (unreadable) throw unreadable
}
