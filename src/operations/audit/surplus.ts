import type { Target } from '../../lake/target.ts'
import { letterStore } from '../../letters/location.ts'
import { readLetterPositions } from '../../letters/read.ts'
import { epochName } from '../../table/positions.ts'
import { byTopicId, lowestCut } from '../offsets/epochs.ts'
import type { Census, EpochCensus } from './census.ts'
import { type RowFile, type RowRun, readRowPositions } from './row-positions.ts'
import { SharedOffsets } from './shared-offsets.ts'

/** Two epochs of a partition, and the offsets that both hold. */
interface Overlap {
  earlier: EpochCensus
  later: EpochCensus
  shared: SharedOffsets
}

/** Fills in each epoch's `surplus`. It reads again only what two epochs hold, and returns the files that it could not. */
export async function findSurplus(census: Census, target: Target): Promise<RowFile[]> {
  // Half-read files would make the same events look like others.
  const overlaps = census.faults.length > 0 ? [] : [...overlapsIn(census)]
  const unread = await compareTimes(census, overlaps, target)
  for (const { earlier, later, shared } of overlaps) {
    for (const [start, end] of shared.sameEvents()) {
      for (let offset = start; offset < end; offset++) {
        const keepsEarlier = later.letterOffsets.has(offset) && !earlier.letterOffsets.has(offset)
        ;(keepsEarlier ? later : earlier).surplus.add(offset)
      }
    }
  }
  return unread
}

function* overlapsIn(census: Census): Generator<Overlap> {
  for (const epochs of [...census.history.values()].flatMap(byTopicId)) {
    for (let to = 1; to < epochs.length; to++) {
      for (let from = 0; from < to; from++) {
        const [earlier, later] = [census.of(epochs[from]), census.of(epochs[to])]
        const both = earlier.found.intersection(later.found, lowestCut(epochs.slice(from + 1, to + 1)))
        if (both.size > 0) yield { earlier, later, shared: new SharedOffsets(both) }
      }
    }
  }
}

async function compareTimes(census: Census, overlaps: Overlap[], target: Target): Promise<RowFile[]> {
  const sharedOf = new Map<string, SharedOffsets[]>()
  const files = new Set<RowFile>()
  let hasLetters = false
  for (const { earlier, later, shared } of overlaps) {
    for (const epoch of [earlier, later]) {
      const name = epochName(epoch.position)
      sharedOf.set(name, [...(sharedOf.get(name) ?? []), shared])
      hasLetters ||= epoch.letters > 0
      for (const [file, range] of epoch.files) {
        if (!shared.mayLieIn(range)) continue
        files.add(file)
        epoch.sharingTables.add(file.store.url)
      }
    }
  }

  const { home } = census.snapshot
  for await (const run of hasLetters ? readLetterPositions(home, letterStore(home, target.letterStore).store) : []) {
    for (const shared of sharedOf.get(epochName(run)) ?? []) shared.note(run.offsets, run.timestamps())
  }
  const noteRows = ({ source, offsets, times }: RowRun) => {
    for (const shared of (source && sharedOf.get(epochName(source))) ?? []) shared.note(offsets, times)
  }
  return census.readFiles(files, (file) => readRowPositions(file, noteRows, true))
}
