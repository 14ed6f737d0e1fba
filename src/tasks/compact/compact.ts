import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { messageOf } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { SealedFile } from '../../sink/rows/data-files.ts'
import type { Store } from '../../store/store.ts'
import { retryFenced } from '../../table/commit.ts'
import { withoutDeleted } from '../../table/deleted-rows.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { isStoreFailure } from '../../table/table-deletes.ts'
import { type Input, Merger, UnreadableFiles } from '../merger.ts'
import { pacer } from '../pacing.ts'
import { type FileGroup, StoredRows } from '../rows/stored-rows.ts'
import { swapFor } from './carry-over.ts'
import { MAX_SOURCES, MergedFile } from './merged-file.ts'
import { type Candidate, isWorthMerging, type PartitionPlan, planCompaction } from './plan.ts'

export interface CompactOptions {
  compression: Compression
  targetBytes?: number
  /** The paths to choose from, if not all. */
  among?: ReadonlySet<string>
  signal?: AbortSignal
  /** Awaited between units of work. */
  turn?(): void | Promise<void>
  onProgress?(doneFiles: number, totalFiles: number): void
  /** For every commit but the last. They may expect marks, but not move them. */
  stepMarks?: MarkChange[]
  /** For the last commit; by default `stepMarks`. */
  lastMarks?: MarkChange[]
  /** Awaited before the last commit, with the result that it would bring. */
  beforeLast?(result: CompactResult): Promise<void>
}

interface Totals {
  removedFiles: number
  removedBytes: number
  addedFiles: number
  addedBytes: number
}

export interface CompactResult extends Totals {
  /** 'nothing' if no commit was needed; 'fenced' if one of the caller's marks no longer holds. */
  outcome: 'landed' | 'nothing' | 'fenced'
  /** Files that Sluice cannot merge exactly. They stay in the table as they are. */
  leftAlone: { path: string; reason: string }[]
}

const TARGET_BYTES = 128 << 20
const MAX_RACES = 5
/** These only write the new deletes again, and none of the rows. */
const MAX_CARRY_OVERS = 50
const MAX_FILES_PER_STEP = 256
const FILES_AHEAD = 16
const BYTES_AHEAD = 16 << 20

const bytesOf = (files: { size: number }[]) => sumOf(files, ({ size }) => size)

/** Merges each partition's small files, and leaves out deleted rows. Readers and streams of the table notice nothing. */
export function compactTable(table: Table, options: CompactOptions): Promise<CompactResult> {
  const compaction = new Compaction(table, options)
  return retryFenced(table, () => compaction.attempt(), MAX_RACES)
}

/** Both go by the same schema. */
interface Readers {
  merger: Merger
  stored: StoredRows
}

/** Commits merged files in steps of a few, so that a kill or a lost race wastes little work. */
class Compaction {
  private readonly targetBytes: number
  private readonly leftAlone = new Map<string, string>()
  private readonly committed: Totals = { removedFiles: 0, removedBytes: 0, addedFiles: 0, addedBytes: 0 }
  /** The open step: what is merged and not yet committed. */
  private readonly merged: MergedFile[] = []
  /** The files of the first plan. Where each commit replaces the newest files, plans that took those would never land. */
  private firstChoice: Set<string> | undefined
  private readonly pace: (bytes: number) => Promise<void>

  constructor(
    private readonly table: Table,
    private readonly options: CompactOptions,
  ) {
    this.targetBytes = options.targetBytes ?? TARGET_BYTES
    this.pace = pacer(options, this.targetBytes / 8)
  }

  /** Plans from the table as it is now. 'fenced' if another writer has removed one of the files first. */
  async attempt(): Promise<CompactResult | 'fenced'> {
    const { table } = this
    const { stepMarks = [], lastMarks = stepMarks, beforeLast } = this.options
    await table.refresh()
    table.assertWritable()
    if (!table.marksHold([...stepMarks, ...lastMarks])) return this.resultOf('fenced')
    const layout = sameLayout(table)
    try {
      if ((await this.mergeAll([...stepMarks, layout])) === 'fenced') return 'fenced'
      if (this.totals.removedFiles === 0) return this.resultOf('nothing')
      const result = this.resultOf('landed')
      await beforeLast?.(result)
      return (await this.commitStep([...lastMarks, layout])) === 'fenced' ? 'fenced' : result
    } finally {
      await discard(this.merged.splice(0))
    }
  }

  /** As they will be once the open step has landed. */
  private get totals(): Totals {
    const { committed, sealed, sources } = this
    return {
      removedFiles: committed.removedFiles + sources.length,
      removedBytes: committed.removedBytes + bytesOf(sources),
      addedFiles: committed.addedFiles + sealed.length,
      addedBytes: committed.addedBytes + bytesOf(sealed),
    }
  }

  private get sources(): Candidate[] {
    return this.merged.flatMap((file) => file.sources)
  }

  private get sealed(): SealedFile[] {
    return this.merged.flatMap((file) => file.outputs)
  }

  private get isStepFull(): boolean {
    const { sources, sealed } = this
    return (
      sources.length >= MAX_SOURCES || sealed.length >= MAX_FILES_PER_STEP || bytesOf(sealed) > this.targetBytes / 2
    )
  }

  private resultOf(outcome: CompactResult['outcome']): CompactResult {
    return { outcome, ...this.totals, leftAlone: Array.from(this.leftAlone, ([path, reason]) => ({ path, reason })) }
  }

  /** Commits every step but the last. */
  private async mergeAll(marks: MarkChange[]): Promise<'fenced' | undefined> {
    const { compression, onProgress } = this.options
    const compressor = await loadCompressor(compression)
    const { store, schema, partitionColumns } = this.table
    const plan = planCompaction(this.table, this.targetBytes, this.firstChoice ?? this.options.among)
    this.firstChoice ??= new Set(plan.partitions.flatMap(({ files }) => files.map(({ path }) => path)))
    if (!schema || plan.files === 0) return
    const merger = new Merger(schema, partitionColumns, { compressor, pace: this.pace })
    const readers = { merger, stored: new StoredRows({ store, schema, partitionColumns }) }
    let done = 0
    for (const partition of plan.partitions) {
      for (let { files } = partition; files.length > 0; ) {
        const candidates = files.filter(({ path }) => !this.leftAlone.has(path))
        const canMerge = isWorthMerging(candidates)
        if (canMerge && this.isStepFull && (await this.commitStep(marks)) === 'fenced') return 'fenced'
        const rest = canMerge ? await this.mergeSome(readers, { ...partition, files: candidates }) : []
        done += files.length - rest.length
        onProgress?.(done, plan.files)
        files = rest
      }
    }
  }

  /** Merges the first files of a partition into one, and returns those that remain. */
  private async mergeSome(readers: Readers, { files, partitionValues }: PartitionPlan): Promise<Candidate[]> {
    const merged = new MergedFile(this.table, readers.merger, partitionValues)
    try {
      let taken = 0
      const large = Math.min(this.targetBytes / 2, BYTES_AHEAD)
      for await (const [file, bytes] of readAhead(this.table.store, files, large)) {
        if (!(await merged.hasRoomFor(file, this.targetBytes))) break
        const opened = await this.open(readers, file, bytes)
        if (opened) await merged.add(opened.source, opened.inputs)
        taken++
        await this.pace(file.size)
      }
      if (isWorthMerging(merged.sources)) {
        await merged.seal()
        this.merged.push(merged)
      } else await merged.discard()
      return files.slice(taken)
    } catch (error) {
      await merged.discard()
      if (!(error instanceof UnreadableFiles)) throw error
      for (const [path, reason] of error.reasons) this.leftAlone.set(path, reason)
      return files
    }
  }

  /**
   * Undefined if the file has left the table, or is to be left alone.
   * @param bytes undefined for a large file, which is fetched a row group at a time
   */
  private async open({ merger, stored }: Readers, file: Candidate, bytes: Buffer | null | undefined) {
    const { table } = this
    const { path } = file
    const was = table.files.get(path)
    if (!was) return undefined
    try {
      if (bytes === null) throw new Error('it is missing')
      const deleted = await table.deletedIn(path, was)
      const inputs = bytes
        ? withoutDeleted(await merger.inputsOf(path, bytes), deleted).map(({ group, kept }) => ({ ...group, kept }))
        : fetchInputs(merger, withoutDeleted(await stored.groupsOf(file), deleted))
      return { source: { ...file, was, deleted }, inputs }
    } catch (error) {
      this.leftAlone.set(path, reasonOf(error))
    }
  }

  private async commitStep(marks: MarkChange[]): Promise<'landed' | 'fenced'> {
    const { table, totals } = this
    await awaitUnpaused(table)
    for (let tries = 0; tries < MAX_CARRY_OVERS; tries++) {
      this.options.signal?.throwIfAborted()
      const deletesNow = () => this.sources.map(({ path }) => table.files.get(path)?.deletes).join()
      const before = deletesNow()
      const swap = await swapFor(table, this.merged)
      if (!swap) break
      // A commit that rejects may land yet, so its files must stay.
      const step = this.merged.splice(0)
      if ((await table.commit({ ...swap, operation: 'OPTIMIZE', dataChange: false, marks })) === 'landed') {
        Object.assign(this.committed, totals)
        return 'landed'
      }
      this.merged.push(...step)
      if (deletesNow() === before) break
    }
    return 'fenced'
  }
}

/** Why a file cannot be merged. It throws the store's errors, which say nothing about the file. */
function reasonOf(error: unknown): string {
  if (isStoreFailure(error)) throw error
  return messageOf(error)
}

async function* fetchInputs(merger: Merger, groups: { group: FileGroup; kept?: Uint32Array }[]): AsyncIterable<Input> {
  for (const { group, kept } of groups)
    yield await group.fetch(merger.format.leaves.keys(), kept).catch((error) => {
      throw new UnreadableFiles(new Map([[group.origin.path, reasonOf(error)]]))
    })
}

async function discard(files: MergedFile[]): Promise<void> {
  for (const file of files) await file.discard()
}

/** The files in order, with a few requests under way so that the store's latency is not paid for each. Large ones come unread. */
async function* readAhead(store: Store, files: Candidate[], large: number) {
  const reads: Promise<Buffer | null | undefined>[] = []
  let next = 0
  let bytes = 0
  for (const file of files) {
    const hasRoom = () => reads.length < FILES_AHEAD && bytes + files[next].size <= BYTES_AHEAD
    while (reads.length === 0 || (next < files.length && hasRoom())) {
      const read = files[next].size < large ? store.get(files[next].path) : Promise.resolve(undefined)
      // Its failure is met when its turn comes, if it does.
      read.catch(() => {})
      reads.push(read)
      bytes += files[next++].size
    }
    yield [file, await reads.shift()] as const
    bytes -= file.size
  }
}
