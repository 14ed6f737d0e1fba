import { setImmediate } from 'node:timers/promises'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { messageOf, SluiceError } from '../../core/errors.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import { MergedFile } from './merged-file.ts'
import { type Input, Merger, UnreadableFiles } from './merger.ts'
import { type PartitionPlan, planCompaction, type SmallFile, TARGET_BYTES } from './plan.ts'
import { readAhead } from './read-ahead.ts'
import { StepFenced, Steps, type Totals } from './steps.ts'

export interface CompactOptions {
  compression: Compression
  targetBytes?: number
  signal?: AbortSignal
  /** Awaited between units of work, with the bytes that the last one handled. */
  turn?(bytes: number): void | Promise<void>
  onProgress?(doneFiles: number, totalFiles: number): void
  /** For every commit but the last. They may expect marks, but not move them. */
  stepMarks?: MarkChange[]
  /** For the last commit; by default `stepMarks`. */
  lastMarks?: MarkChange[]
  /** Awaited before the last commit, with the result that it would bring. */
  beforeLast?(result: CompactResult): Promise<void>
}

export interface CompactResult extends Totals {
  /** 'nothing' if no commit was needed; 'fenced' if one of the caller's marks no longer holds. */
  outcome: 'landed' | 'nothing' | 'fenced'
  /** Small files that Sluice cannot merge exactly. They stay in the table as they are. */
  leftAlone: { path: string; reason: string }[]
}

const UNIT_BYTES = 4 << 20
const MAX_RACES = 5

/** Merges each partition's small files. Rows do not change, so readers and streams of the table notice nothing. */
export async function compactTable(table: Table, options: CompactOptions): Promise<CompactResult> {
  const compaction = new Compaction(table, options)
  return compaction.resultOf(await compaction.run(), compaction.steps.totals)
}

class Compaction {
  readonly leftAlone = new Map<string, string>()
  readonly steps: Steps
  private readonly targetBytes: number
  private readonly stepMarks: MarkChange[]
  private readonly lastMarks: MarkChange[]
  private unitBytes = 0

  constructor(
    private readonly table: Table,
    private readonly options: CompactOptions,
  ) {
    this.targetBytes = options.targetBytes ?? TARGET_BYTES
    this.stepMarks = options.stepMarks ?? []
    this.lastMarks = options.lastMarks ?? this.stepMarks
    this.steps = new Steps(table, this.targetBytes)
  }

  async run(): Promise<CompactResult['outcome']> {
    const { table, steps } = this
    for (let races = 0; ; races++) {
      await table.refresh()
      table.assertWritable()
      if ([...this.stepMarks, ...this.lastMarks].some(({ key, expect }) => table.mark(key) !== expect)) return 'fenced'
      if (races === MAX_RACES)
        throw new SluiceError('FENCED', `other writers kept changing the small files of ${table.store.url}`)
      try {
        await this.mergeAll()
        if (!steps.hasEffects) return 'nothing'
        await this.options.beforeLast?.(this.resultOf('landed', steps.totalsAfterCommit))
        await this.commit(this.lastMarks)
        return 'landed'
      } catch (error) {
        await steps.discard()
        if (!(error instanceof StepFenced)) throw error
      }
    }
  }

  resultOf(outcome: CompactResult['outcome'], totals: Totals): CompactResult {
    return { outcome, ...totals, leftAlone: Array.from(this.leftAlone, ([path, reason]) => ({ path, reason })) }
  }

  private async mergeAll(): Promise<void> {
    const { compression, onProgress } = this.options
    const compress = await loadCompressor(compression)
    const { schema, partitionColumns } = this.table
    const plan = planCompaction(this.table, this.targetBytes)
    if (!schema || plan.files === 0) return
    const merger = new Merger(schema, partitionColumns, { compression, compress, pace: (bytes) => this.pace(bytes) })
    let done = 0
    for (const partition of plan.partitions) {
      for (let files = partition.files; files.length > 0; ) {
        const rest = await this.mergeSome(merger, { ...partition, files })
        done += files.length - rest.length
        onProgress?.(done, plan.files)
        files = rest
      }
    }
  }

  /** Merges the first files of a partition into one, and returns those that remain. */
  private async mergeSome(merger: Merger, { files, partitionValues }: PartitionPlan): Promise<SmallFile[]> {
    const { table, steps, leftAlone } = this
    const candidates = files.filter(({ path }) => !leftAlone.has(path))
    if (candidates.length < 2) return []
    if (steps.isFull) await this.commit(this.stepMarks)
    const merged = new MergedFile(table, merger, partitionValues)
    try {
      let taken = 0
      for await (const [file, bytes] of readAhead(table.store, candidates)) {
        if (!(await merged.hasRoomFor(file, this.targetBytes))) break
        const inputs = await this.inputsOf(merger, file, bytes)
        if (inputs) await merged.add(file, inputs)
        taken++
        await this.pace(file.size)
      }
      await (merged.sources.length > 1 ? steps.add(merged) : merged.discard())
      return candidates.slice(taken)
    } catch (error) {
      await merged.discard()
      if (!(error instanceof UnreadableFiles)) throw error
      for (const [path, reason] of error.reasons) leftAlone.set(path, reason)
      return candidates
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

  private commit(marks: MarkChange[]): Promise<void> {
    this.options.signal?.throwIfAborted()
    return this.steps.commit(marks)
  }

  private async pace(bytes: number): Promise<void> {
    this.unitBytes += bytes
    if (this.unitBytes >= Math.min(UNIT_BYTES, this.targetBytes / 8)) {
      // Heartbeats and fetches share this thread.
      await setImmediate()
      await this.options.turn?.(this.unitBytes)
      this.unitBytes = 0
    }
    this.options.signal?.throwIfAborted()
  }
}
