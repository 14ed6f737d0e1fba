import { type WithProblems, when } from '../core/errors.ts'
import type { PartitionName } from '../core/source.ts'
import { type Store, StoreFullError } from '../store/store.ts'
import { Adjustments, floorMark } from '../table/adjustments.ts'
import { Erasures } from '../table/erased.ts'
import { partitionKey } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import type { LetterFilter } from './filter.ts'
import { letterStore } from './location.ts'
import { type Revision, reviseLetters, type StepOptions } from './revise.ts'
import { sweepLetters } from './sweep.ts'

interface DropReport extends WithProblems {
  letters: number
}

const dropping = (filter: LetterFilter): Revision<DropReport> => ({
  operation: 'PURGE LETTERS',
  filter,
  emptyReport: { letters: 0 },
  async judge({ letters }, report) {
    report.letters += letters.length
    return letters.map(() => 'purged')
  },
})

/** Ends the matching letters, and counts them as purged. Their bytes stay stored until the next sweep. */
export const dropLetters = (table: Table, store: Store, filter: LetterFilter, options?: StepOptions<DropReport>) =>
  reviseLetters(table, store, dropping(filter), options)

/** The commit that drops a letter also remembers its position, so that its event never lands again. */
function erasing(table: Table, filter: LetterFilter): Revision<DropReport> {
  const drop = dropping(filter)
  let erasures = new Erasures(table)
  const takeErasures = () => {
    const taken = erasures
    erasures = new Erasures(table)
    return taken
  }
  return {
    ...drop,
    skipsUnreadable: true,
    judge(run, report) {
      for (const { offset } of run.letters) erasures.add(run, offset)
      return drop.judge(run, report)
    },
    endRows: async () => Object.assign(takeErasures(), { during: <Outcome>(commit: Promise<Outcome>) => commit }),
    rollBack: async () => void takeErasures(),
  }
}

/**
 * Drops the letters whose events are from before a time. The commit that does so counts them as lapsed, and raises
 * their partitions' floors, so that those events never land again.
 */
export function expireLetters(table: Table, store: Store, before: number, options: StepOptions<DropReport>) {
  const drop = dropping({ until: before })
  let adjustments = new Adjustments()
  const partitions = new Map<string, PartitionName>()
  function takeMarks() {
    const floors = Array.from(partitions.values(), (partition) => floorMark(table, partition, before))
    const marks = [...floors, ...adjustments.marks(table)]
    adjustments = new Adjustments()
    partitions.clear()
    return marks
  }
  const expiring: Revision<DropReport> = {
    ...drop,
    operation: 'EXPIRE LETTERS',
    skipsUnreadable: true,
    judge(run, report) {
      const { topic, partition, letters } = run
      partitions.set(partitionKey(run), { topic, partition })
      adjustments.addLapsed(letters.length)
      return drop.judge(run, report)
    },
    endRows: async () => ({ prepare: () => ({ marks: takeMarks() }), during: (commit) => commit }),
    rollBack: async () => void takeMarks(),
  }
  return reviseLetters(table, store, expiring, options)
}

interface EraseOptions {
  /** The dataset's `deadLetters.url`, if it has one. */
  external?: Store
  signal?: AbortSignal
  onProgress?(letters: number): void
}

/** Drops the matching letters of every file that can be read, and sweeps. */
export async function eraseLetters(table: Table, filter: LetterFilter, { external, signal, onProgress }: EraseOptions) {
  const { store } = letterStore(table, external)
  let [letters, files] = [0, 0]
  async function sweep() {
    const swept = await sweepLetters(table, { external, signal })
    files += swept.files
    return swept
  }
  function drop(isCramped: boolean) {
    const before = letters
    const revision = { ...erasing(table, filter), step: isCramped ? { bytes: 1 } : undefined }
    return reviseLetters(table, store, revision, {
      signal,
      onProgress: (report) => onProgress?.(before + report.letters),
      async onLanded(report) {
        letters = before + report.letters
        if (isCramped) await sweep()
      },
    })
  }
  // A step copies the letters that stay. On a full disk it takes one file, and its room comes from the step before.
  const dropped = await drop(false).catch(when(StoreFullError, () => sweep().then(() => drop(true))))
  const swept = await sweep()
  return { letters, files, problems: [...(dropped.problems ?? []), ...(swept.problems ?? [])] }
}
