import { byPartition } from '../../core/source.ts'
import type { LetterBatch } from '../../letters/batch.ts'
import { type Ledger, noTotals } from '../../letters/ledger.ts'
import { type FileGroup, groupsOf, type LetterIndex, type OnUnreadable } from '../../letters/letter-index.ts'
import { Rewrite } from '../../letters/rewrite.ts'
import type { EpochName } from '../../table/adjustments.ts'
import { ledgerKey } from '../../table/marks.ts'
import type { OldCopies } from './old-copies.ts'

interface Found {
  ledger: Ledger
  groups: FileGroup[]
  /** Those of the groups that hold a copy, in order. */
  holding: Map<FileGroup, OldCopies>
}

/** Finds the letters among the old copies, and takes them away. It reads their files twice, so as to hold only one. */
export class OldLetters {
  readonly rewrite: Rewrite
  private readonly found: Found[] = []

  constructor(
    private readonly index: LetterIndex,
    private readonly onUnreadable: OnUnreadable,
  ) {
    this.rewrite = new Rewrite(index)
  }

  totalsOf(epoch: EpochName) {
    return this.index.entries.get(ledgerKey(epoch))?.totals[epoch.epoch] ?? noTotals()
  }

  async find(all: OldCopies[]): Promise<void> {
    for (const ledger of this.index.ledgers) {
      const own = all.filter(({ epoch }) => byPartition(epoch, ledger) === 0)
      if (own.length === 0) continue
      const { files, gap } = await this.index.survey(ledger)
      if (gap) this.onUnreadable(gap.error)
      // A new letter list would close the gap, and lose the letters behind it unseen.
      const groups = gap ? [] : groupsOf(files)
      const copiesIn = ({ epoch, files: [{ first }], last }: FileGroup) =>
        own.find((copies) => copies.epoch.epoch === epoch && copies.overlaps({ min: Number(first), max: last }))
      const holding = new Map<FileGroup, OldCopies>()
      for await (const [group, letters = []] of this.index.read(ledger, groups.filter(copiesIn), this.onUnreadable)) {
        const copies = copiesIn(group) as OldCopies
        for (const { offset, timestamp } of letters)
          if (copies.meet(offset, timestamp ?? Number.NaN)) holding.set(group, copies)
      }
      this.found.push({ ledger, groups, holding })
    }
  }

  /** Each leaves as a replayed one does, and so counts as a row until an adjustment says otherwise. */
  async remove(): Promise<void> {
    for (const { ledger, groups, holding } of this.found) {
      for await (const [group, letters = []] of this.index.read(ledger, [...holding.keys()])) {
        const copies = holding.get(group) as OldCopies
        const old = letters.filter(
          ({ offset, timestamp }) => copies.meet(offset, timestamp ?? Number.NaN) && copies.goes(offset),
        )
        for (const { offset } of old) copies.letters.add(offset)
        const fates = old.map(() => 'replayed' as const)
        if (old.length > 0) await this.rewrite.replace({ ledger, groups, group }, letters, old, fates)
      }
    }
  }

  /**
   * Has the new letter list name a reload's own letters. They would else extend the partition's chain, for which a
   * daemon with a steady flow of letters would always come first.
   */
  async adopt(batch: LetterBatch): Promise<void> {
    for (const { ledger, groups } of this.found) this.rewrite.adopt(ledger, groups, await batch.handOver(ledger))
  }
}
