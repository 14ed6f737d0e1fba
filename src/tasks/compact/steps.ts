import { sumOf } from '../../core/sum.ts'
import type { SealedFile } from '../../sink/rows/data-files.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { MAX_SOURCES, type MergedFile } from './merged-file.ts'

const MAX_FILES_PER_STEP = 256

export interface Totals {
  removedFiles: number
  removedBytes: number
  addedFiles: number
  addedBytes: number
}

export class StepFenced extends Error {}

const bytesOf = (files: { size: number }[]) => sumOf(files, ({ size }) => size)

/** Commits merged files a few at a time, so that a kill or a lost race wastes little work. */
export class Steps {
  totals: Totals = { removedFiles: 0, removedBytes: 0, addedFiles: 0, addedBytes: 0 }
  private merged: MergedFile[] = []
  private sealed: SealedFile[] = []

  constructor(
    private readonly table: Table,
    private readonly targetBytes: number,
  ) {}

  get isFull(): boolean {
    const sources = sumOf(this.merged, ({ sources }) => sources.length)
    return (
      sources >= MAX_SOURCES || this.sealed.length >= MAX_FILES_PER_STEP || bytesOf(this.sealed) > this.targetBytes / 2
    )
  }

  get hasEffects(): boolean {
    return this.merged.length > 0 || this.totals.removedFiles > 0
  }

  get totalsAfterCommit(): Totals {
    const { totals, sealed } = this
    const sources = this.merged.flatMap((file) => file.sources)
    return {
      removedFiles: totals.removedFiles + sources.length,
      removedBytes: totals.removedBytes + bytesOf(sources),
      addedFiles: totals.addedFiles + sealed.length,
      addedBytes: totals.addedBytes + bytesOf(sealed),
    }
  }

  async add(file: MergedFile): Promise<void> {
    this.sealed.push(...(await file.seal()))
    this.merged.push(file)
  }

  async commit(marks: MarkChange[]): Promise<void> {
    const totals = this.totalsAfterCommit
    // If the commit rejects it may land yet, so its files are out of `discard`'s reach from here on.
    const merged = this.merged.splice(0)
    const add = this.sealed.splice(0)
    const remove = merged.flatMap((file) => file.sources).map(({ path }) => path)
    if ((await this.table.commit({ operation: 'OPTIMIZE', dataChange: false, add, remove, marks })) === 'fenced') {
      this.merged = merged
      throw new StepFenced()
    }
    this.totals = totals
  }

  async discard(): Promise<void> {
    this.sealed = []
    for (const file of this.merged.splice(0)) await file.discard()
  }
}
