import { Share } from '../../core/capacity/memory.ts'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { messageOf } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import { DataFiles, type SealedFile } from '../../sink/rows/data-files.ts'
import type { Store } from '../../store/store.ts'
import { commitAll, retryFenced } from '../../table/commit.ts'
import { awaitUnpaused, sameLayout } from '../../table/layout-marks.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { COLUMN_BYTES, type Input, Merger, UnreadableFiles } from '../merger.ts'
import { pacer } from '../pacing.ts'
import { type PartitionPlan, planCompaction, type SmallFile } from './plan.ts'

export interface CompactOptions {
  compression: Compression
  targetBytes?: number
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
  /** Small files that Sluice cannot merge exactly. They stay in the table as they are. */
  leftAlone: { path: string; reason: string }[]
}

const TARGET_BYTES = 128 << 20
const MAX_RACES = 5
const MAX_FILES_PER_STEP = 256
const FILES_AHEAD = 16
const BYTES_AHEAD = 16 << 20

const bytesOf = (files: { size: number }[]) => sumOf(files, ({ size }) => size)

/** Merges each partition's small files. Rows do not change, so readers and streams of the table notice nothing. */
export function compactTable(table: Table, options: CompactOptions): Promise<CompactResult> {
  const compaction = new Compaction(table, options)
  return retryFenced(table, () => compaction.attempt(), MAX_RACES)
}

/** Commits merged files in steps of a few, so that a kill or a lost race wastes little work. */
class Compaction {
  private readonly targetBytes: number
  private readonly leftAlone = new Map<string, string>()
  private readonly committed: Totals = { removedFiles: 0, removedBytes: 0, addedFiles: 0, addedBytes: 0 }
  /** The open step: what is merged and not yet committed, and the files that it is stored in. */
  private readonly merged: MergedFile[] = []
  private readonly sealed: SealedFile[] = []
  private readonly pace: (bytes: number) => Promise<void>

  constructor(
    private readonly table: Table,
    private readonly options: CompactOptions,
  ) {
    this.targetBytes = options.targetBytes ?? TARGET_BYTES
    this.pace = pacer(options, this.targetBytes / 8)
  }

  /** Plans from the table as it is now. 'fenced' if another writer has changed one of the small files first. */
  async attempt(): Promise<CompactResult | 'fenced'> {
    const { table } = this
    const { stepMarks = [], lastMarks = stepMarks, beforeLast } = this.options
    await table.refresh()
    table.assertWritable()
    if ([...stepMarks, ...lastMarks].some(({ key, expect }) => table.mark(key) !== expect))
      return this.resultOf('fenced')
    const layout = sameLayout(table)
    try {
      if ((await this.mergeAll([...stepMarks, layout])) === 'fenced') return 'fenced'
      if (this.totals.removedFiles === 0) return this.resultOf('nothing')
      const result = this.resultOf('landed')
      await beforeLast?.(result)
      return (await this.commitStep([...lastMarks, layout])) === 'fenced' ? 'fenced' : result
    } finally {
      await discard(this.takeStep().merged)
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

  private get sources(): SmallFile[] {
    return this.merged.flatMap((file) => file.sources)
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
    const { schema, partitionColumns } = this.table
    const plan = planCompaction(this.table, this.targetBytes)
    if (!schema || plan.files === 0) return
    const merger = new Merger(schema, partitionColumns, { compressor, pace: this.pace })
    let done = 0
    for (const partition of plan.partitions) {
      for (let { files } = partition; files.length > 0; ) {
        const candidates = files.filter(({ path }) => !this.leftAlone.has(path))
        const canMerge = candidates.length > 1
        if (canMerge && this.isStepFull && (await this.commitStep(marks)) === 'fenced') return 'fenced'
        const rest = canMerge ? await this.mergeSome(merger, { ...partition, files: candidates }) : []
        done += files.length - rest.length
        onProgress?.(done, plan.files)
        files = rest
      }
    }
  }

  /** Merges the first files of a partition into one, and returns those that remain. */
  private async mergeSome(merger: Merger, { files, partitionValues }: PartitionPlan): Promise<SmallFile[]> {
    const merged = new MergedFile(this.table, merger, partitionValues)
    try {
      let taken = 0
      for await (const [file, bytes] of readAhead(this.table.store, files)) {
        if (!(await merged.hasRoomFor(file, this.targetBytes))) break
        const inputs = await this.inputsOf(merger, file, bytes)
        if (inputs) await merged.add(file, inputs)
        taken++
        await this.pace(file.size)
      }
      if (merged.sources.length > 1) {
        this.sealed.push(...(await merged.seal()))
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

  private async inputsOf(merger: Merger, { path }: SmallFile, bytes: Buffer | null): Promise<Input[] | undefined> {
    try {
      if (!bytes) throw new Error('it is missing')
      return await merger.inputsOf(path, bytes)
    } catch (error) {
      this.leftAlone.set(path, messageOf(error))
    }
  }

  private async commitStep(marks: MarkChange[]) {
    await awaitUnpaused(this.table)
    this.options.signal?.throwIfAborted()
    const { totals, sources } = this
    const { merged, sealed: add } = this.takeStep()
    const remove = sources.map(({ path }) => path)
    return commitAll(this.table, [
      {
        prepare: () => ({ operation: 'OPTIMIZE', dataChange: false, add, remove, marks }),
        landed: () => void Object.assign(this.committed, totals),
        discard: () => discard(merged),
      },
    ])
  }

  /** Whoever takes the step sees to its files. */
  private takeStep() {
    return { merged: this.merged.splice(0), sealed: this.sealed.splice(0) }
  }
}

async function discard(files: MergedFile[]): Promise<void> {
  for (const file of files) await file.discard()
}

/** The files in order, with a few requests under way so that the store's latency is not paid for each. */
async function* readAhead(store: Store, files: SmallFile[]): AsyncIterable<[SmallFile, Buffer | null]> {
  const reads: Promise<Buffer | null>[] = []
  let next = 0
  let bytes = 0
  for (const file of files) {
    const hasRoom = () => reads.length < FILES_AHEAD && bytes + files[next].size <= BYTES_AHEAD
    while (reads.length === 0 || (next < files.length && hasRoom())) {
      const read = store.get(files[next].path)
      // Its failure is met when its turn comes, if it does.
      read.catch(() => {})
      reads.push(read)
      bytes += files[next++].size
    }
    yield [file, await (reads.shift() as Promise<Buffer | null>)]
    bytes -= file.size
  }
}

/** What the row groups that are merged into one may add up to. One that has a quarter of this stays as it is. */
const GROUP_BYTES = 32 << 20
const GROUP_ROWS = 1 << 20
/** The objects that describe one column chunk. */
const STORED_CHUNK_OVERHEAD = 1200
/** An input also has a place for each of the table's columns. */
const SOURCE_OVERHEAD = 8
/** Keeps a commit small enough for every reader of the log. */
const MAX_SOURCES = 10_000

/** The inputs of one row group, and what they add up to. */
const noInputs = () => ({ inputs: [] as Input[], bytes: 0, rows: 0, columnBytes: 0 })

/** The file that takes the place of some small files of one partition. */
class MergedFile {
  readonly sources: SmallFile[] = []
  private readonly files: DataFiles
  private waiting = noInputs()
  private writtenBytes = 0

  constructor(
    table: Table,
    private readonly merger: Merger,
    private readonly partitionValues: PartitionValues,
  ) {
    this.files = new DataFiles(table, new Share(4 * GROUP_BYTES))
  }

  /** Small files shrink when merged, so near the target only encoding them tells. */
  async hasRoomFor({ size }: SmallFile, targetBytes: number): Promise<boolean> {
    if (this.sources.length >= MAX_SOURCES) return false
    if (this.sources.length < 2 || this.writtenBytes + this.waiting.bytes + size <= targetBytes) return true
    await this.flush()
    return this.writtenBytes + size <= targetBytes && this.writtenBytes < targetBytes * 0.9
  }

  async add(source: SmallFile, inputs: Input[]): Promise<void> {
    this.sources.push(source)
    for (const input of inputs) {
      const stored = sumOf(input.chunks, (chunk) => chunk.bytes.length)
      const bytes = stored + input.chunks.length * STORED_CHUNK_OVERHEAD + input.sources.length * SOURCE_OVERHEAD
      const isLarge = stored >= GROUP_BYTES / 4 || input.rows >= GROUP_ROWS / 4
      const columnBytes = input.chunks.reduce((widest, chunk) => Math.max(widest, chunk.uncompressedSize), 0)
      const overflows =
        this.waiting.bytes + bytes > GROUP_BYTES ||
        this.waiting.rows + input.rows > GROUP_ROWS ||
        this.waiting.columnBytes + columnBytes > COLUMN_BYTES
      if (isLarge || overflows) await this.flush()
      this.waiting.inputs.push(input)
      this.waiting.bytes += bytes
      this.waiting.rows += input.rows
      this.waiting.columnBytes += columnBytes
      if (isLarge) await this.flush()
    }
  }

  /** Makes it durable. Sources with no rows give no file, and a great many columns may give several. */
  async seal(): Promise<SealedFile[]> {
    await this.flush()
    this.files.seal()
    await this.files.stored
    return this.files.sealed
  }

  /** Only while no commit can land it. */
  discard(): Promise<void> {
    return this.files.discard()
  }

  private async flush(): Promise<void> {
    const { inputs } = this.waiting
    if (inputs.length === 0) return
    this.waiting = noInputs()
    for await (const group of this.merger.merge(inputs)) {
      this.writtenBytes += sumOf(group.chunks, (chunk) => chunk.size)
      await this.files.stored
      await this.files.add(this.merger.format, group, this.partitionValues, false)
    }
  }
}
