import { NeedsAttentionError, type Problem, problemOf, when } from '../../core/errors.ts'
import { indexOf } from '../../core/search.ts'
import type { Dataset, LakeTable } from '../../lake/lake.ts'
import { eraseLetters } from '../../letters/purge.ts'
import { sweepLetters } from '../../letters/sweep.ts'
import { addedNamesOf } from '../../table/added-prefix.ts'
import { expiryFloor } from '../../table/adjustments.ts'
import { assertInStep } from '../../table/in-step.ts'
import type { Table } from '../../table/table.ts'
import { updateCurrent } from '../../tasks/keep-current.ts'
import { purgeHistory } from './history.ts'
import type { HitRow } from './hit-rows.ts'
import { type LetterHits, LetterSearch } from './letter-search.ts'
import { removeFromCurrent, removeFromLog } from './remove-rows.ts'
import { RowSearch } from './row-search.ts'
import { Search, type SearchOptions } from './search.ts'
import { emptyOutboxes, outboxesOf, redactLetterList, redactNotes, redactor } from './side-files.ts'

// An erase stores nothing of what it looks for, so a second run has only the tables to go by. Each step therefore leaves
// what leads to the steps after it:
//
// 1. The letters that only share a key with something that matches.
// 2. The rows of the log, in one commit for each table. With that commit in its history, the merge knows the keys too.
// 3. The letters that match.
// 4. The merge, and the current table's files.
// 5. A new search, as a replay or a compaction may have moved something past these steps. What it finds goes the same way.
// 6. The side files and each table's history, whether or not this run has found anything.

/** After so many, what is still found has landed since the erase began. */
const MOST_ROUNDS = 4

export interface TableErasure {
  table: string
  isCurrent: boolean
  /** Those that readers saw. */
  rows: number
  /** The live files that held a matching row, seen or deleted. */
  files: number
}

interface Survey {
  tables: TableErasure[]
  letters: LetterHits
}

/** The erase of one dataset. */
export class Eraser {
  /** Why something may still be stored. */
  readonly problems: Problem[] = []
  private readonly letters: LetterSearch
  /** By name. */
  private readonly tables = new Map<string, RowSearch>()
  private mergeRefusal: NeedsAttentionError | undefined

  private constructor(
    readonly search: Search,
    private readonly home: Table,
  ) {
    this.letters = new LetterSearch(search)
    this.tables.set(search.dataset.name, new RowSearch(home, search, false))
  }

  static async open(dataset: Dataset, options: SearchOptions): Promise<Eraser> {
    const home = await dataset.open()
    const added = addedNamesOf(home, dataset.config.addedPrefix)
    return new Eraser(new Search(dataset, added, options), home)
  }

  private get dataset(): Dataset {
    return this.search.dataset
  }

  /** For each row that stays although its key is one of the values, that key's path. */
  get namesakes(): string[] {
    return [...this.tables.values()].flatMap(({ namesakes }) => namesakes)
  }

  /** What would go. It writes nothing. */
  async survey(): Promise<Survey> {
    const { dataset, home, tables } = this
    const others: LakeTable[] = [...(await dataset.recordTables()), ...(dataset.current ? [dataset.current] : [])]
    for (const each of others)
      if (!tables.has(each.name)) tables.set(each.name, new RowSearch(await each.open(), this.search, each.isCurrent()))
    for (;;) {
      for (const rows of tables.values()) await rows.match()
      const letters = await this.letters.find(home, tables.get(dataset.name)?.keyTexts)
      const found: TableErasure[] = []
      let isSettled = true
      for (const [name, rows] of tables) {
        const hits = await rows.hits()
        let visible = 0
        for (const [path, positions] of hits) {
          const deleted = await rows.table.deletedIn(path)
          visible += positions.filter((position) => indexOf(deleted, position) < 0).length
        }
        if (rows.table !== home || !dataset.isByRecord)
          found.push({ table: name, isCurrent: rows.isCurrent, rows: visible, files: hits.size })
        if (await rows.hasLostFiles()) isSettled = false
      }
      if (isSettled) return { tables: found, letters }
    }
  }

  /** Throws unless each table lets the rows of the survey be removed. */
  async assertErasable({ tables: found }: Survey): Promise<void> {
    for (const [name, { table, isCurrent }] of this.tables) {
      table.assertWritable()
      if (table.version >= 0) table.assertOwnedBy(this.home)
      if (table !== this.home && !isCurrent) await assertInStep(table, this.home)
      const { rows = 0, files = 0 } = found.find((each) => each.table === name) ?? {}
      if (files > 0 && table.format.isAppendOnly)
        throw new NeedsAttentionError(
          `${table.store.url} is append-only, so its ${rows} matching rows remain, and nothing has been erased: ` +
            'set its property appendOnly to false, and erase again',
        )
    }
  }

  /** Returns what was erased, and the letters that are left. */
  async erase(): Promise<Survey> {
    const { dataset, home } = this
    await this.deliver()
    await this.merge()
    let left = await this.survey()
    const erased = structuredClone(left.tables)
    let letters = 0
    if (home.version < 0) return left
    const external = await dataset.externalStore()
    const { signal } = this.search
    const drop = async (withKey: LetterHits['keyed']) => {
      if (withKey.size > 0) letters += (await eraseLetters(home, { withKey }, { external, signal })).letters
    }
    const removed = new Map<string, number>()
    for (let round = 1; ; round++) {
      await drop(left.letters.keyed)
      for (const [name, rows] of this.tables)
        if (!rows.isCurrent) removed.set(name, (removed.get(name) ?? 0) + (await removeFromLog(rows, home)))
      await drop(left.letters.matching)
      await this.cleanCurrent(round === 1 || left.tables.some(({ files }) => files > 0))
      await this.deliver()
      left = await this.survey()
      if (left.letters.count === 0 && left.tables.every(({ files }) => files === 0)) break
      if (round < MOST_ROUNDS) continue
      this.note(`matching events of ${dataset.name} keep landing: stop their producer, and erase again`)
      break
    }
    await this.purge()
    const tables = left.tables.map((each) => {
      const first = erased.find(({ table }) => table === each.table) ?? each
      return { ...first, rows: removed.get(each.table) ?? first.rows }
    })
    return { tables, letters: { ...left.letters, count: letters } }
  }

  /** The files that could not be searched or copied. */
  get unreadable(): string[] {
    return [...this.tables.values()].flatMap(({ table, unreadable }) =>
      // Its folders may be named after a value.
      Array.from(unreadable, ([path, why]) => `${path.split('/').at(-1)} of ${table.store.url} stays as it is: ${why}`),
    )
  }

  /** The rows of a `{record}` dataset are searched in their tables. */
  private async deliver(): Promise<void> {
    await this.home.refresh()
    await outboxesOf(this.dataset, this.home).deliverAll()
  }

  /** A merge that refuses must not keep the rest from going. */
  private readonly merge = async (): Promise<void> => {
    const { dataset, search } = this
    if (!dataset.current || this.mergeRefusal) return
    await updateCurrent(dataset, { signal: search.signal }).catch(
      when(NeedsAttentionError, (error) => {
        this.mergeRefusal = error
        this.problems.push(problemOf(error))
      }),
    )
  }

  private async cleanCurrent(isDue: boolean): Promise<void> {
    const { home } = this
    const rows = [...this.tables.values()].find(({ isCurrent }) => isCurrent)
    if (!rows || !isDue) return
    await this.merge()
    // Any other row that the merge has left is of an event that has landed since, and goes through the log.
    const isBeyondMerge = ({ source, time }: HitRow) =>
      !!this.mergeRefusal || !source || time < (expiryFloor(home, source) ?? -Infinity)
    await removeFromCurrent(rows, isBeyondMerge)
  }

  private async purge(): Promise<void> {
    const { dataset, home, search } = this
    const { signal } = search
    const redact = redactor(search.conditions)
    await emptyOutboxes(dataset, home)
    await redactLetterList(home, await dataset.letters(home), redact)
    const swept = await sweepLetters(home, { external: await dataset.externalStore(), signal })
    this.problems.push(...(swept.problems ?? []))
    for (const [name, { table, isCurrent }] of this.tables) {
      if (table.version < 0) continue
      const options = table === home ? { catchUp: this.merge } : isCurrent ? {} : { home }
      this.note(...(await redactNotes(table, name, redact)), ...(await purgeHistory(table, { ...options, signal })))
    }
  }

  private note(...reasons: string[]): void {
    for (const reason of reasons) this.problems.push({ code: 'NEEDS_ATTENTION', reason })
  }
}
