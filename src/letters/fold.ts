import type { WithProblems } from '../core/errors.ts'
import type { Store } from '../store/store.ts'
import type { Table } from '../table/table.ts'
import { TOPICS_FOLDER } from './ledger.ts'
import { type FileGroup, groupsOf, LetterIndex, noteIn } from './letter-index.ts'
import { FILE_BYTES } from './lines.ts'
import { type Revision, reviseLetters, type StepOptions } from './revise.ts'

export interface FoldReport extends WithProblems {
  /** How many letters were copied into fewer files. */
  letters: number
}

interface FoldOptions extends StepOptions<FoldReport> {
  /** Awaited before each file. */
  turn?(): Promise<void>
}

const SMALL_BYTES = FILE_BYTES / 4

/** Joins small letter files that are neighbours. No letter changes, and the old files are left to the next sweep. */
export async function foldLetters(table: Table, store: Store, options: FoldOptions = {}): Promise<FoldReport> {
  const revision: Revision<FoldReport> = {
    operation: 'FOLD LETTERS',
    filter: {},
    skipsUnreadable: true,
    emptyReport: { letters: 0 },
    choose: await smallNeighbours(store),
    async judge({ letters }, report) {
      await options.turn?.()
      report.letters += letters.length
      return []
    },
  }
  return reviseLetters(table, store, revision, options)
}

/** What `foldLetters` would report. */
export async function previewFold(table: Table, store: Store): Promise<FoldReport> {
  const choose = await smallNeighbours(store)
  return LetterIndex.use(table, store, async (index) => {
    const report: FoldReport = { letters: 0 }
    for (const ledger of index.ledgers) {
      const { files, gap } = await index.survey(ledger)
      if (gap) noteIn(report)(gap.error)
      else for (const group of choose(groupsOf(files))) for (const { count } of group.files) report.letters += count
    }
    return report
  })
}

async function smallNeighbours(store: Store) {
  const small = new Set(
    (await store.list(TOPICS_FOLDER)).filter(({ size }) => size < SMALL_BYTES).map(({ path }) => path),
  )
  const isSmall = (group: FileGroup | undefined, epoch: number) =>
    group?.epoch === epoch && group.files.every(({ path }) => small.has(path))
  return (groups: FileGroup[]) =>
    groups.filter(
      (group, at) =>
        isSmall(group, group.epoch) && (isSmall(groups[at - 1], group.epoch) || isSmall(groups[at + 1], group.epoch)),
    )
}
