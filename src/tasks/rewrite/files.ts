import { Share } from '../../core/capacity/memory.ts'
import type { Compressor } from '../../core/codecs/compress.ts'
import { commandLine } from '../../core/command-line.ts'
import { messageOf, NeedsAttentionError, SluiceError } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import { sumOf } from '../../core/sum.ts'
import type { PartitionSpec } from '../../engine/partition-parts.ts'
import type { StructType } from '../../engine/types.ts'
import { InexactValue } from '../../parquet/read/conversions.ts'
import { assertRewritable, fetchRowGroup, prepareToRead, readLeaf, rowsToRead } from '../../parquet/read/row-groups.ts'
import { openStoredFile } from '../../parquet/read/stored-file.ts'
import type { DataFiles } from '../../sink/rows/data-files.ts'
import { PartitionWarnings } from '../../sink/rows/partition-warnings.ts'
import { Spill } from '../../sink/rows/spill.ts'
import { TableRows } from '../../sink/rows/table-rows.ts'
import { isAbsolute } from '../../store/paths.ts'
import { FencedError } from '../../table/commit.ts'
import { withoutDeleted } from '../../table/deleted-rows.ts'
import type { TableFile } from '../../table/live-files.ts'
import type { Change, Table } from '../../table/table.ts'
import { Merger, storedSchema, UnreadableFiles } from '../merger.ts'
import { storeCopy } from '../rows/copy-rows.ts'
import { repartitioned } from './partitioning.ts'

/** What a table is to become. */
export interface NewLayout {
  /** For the table's history. */
  operation: string
  changes: string[]
  /** The table's, with some columns retyped. */
  schema: StructType
  /** If rows are to be partitioned anew. */
  partitionBy?: readonly PartitionSpec[]
  /** Whether the table's readers take its files as they are. */
  keepsFiles?: boolean
  /** To be replaced, if they are not. */
  properties?: Record<string, string>
}

/** Some live files, and what takes their place. Without that they can stay. */
export interface Rewritten {
  inputs: TableFile[]
  output?: DataFiles
}

export interface RewriteTools {
  compressor: Compressor
  pace(bytes: number): Promise<void>
  signal: AbortSignal
  log: Log
  /** For remedies. */
  dataset: string
  addedPrefix: string
}

interface Rewriter {
  /** The swap's part that is not about files. */
  change: Pick<Change, 'schema' | 'partitionColumns' | 'replaceProperties'>
  rewrite(inputs: TableFile[]): AsyncIterable<Rewritten>
}

/** What rows may take on their way to the store. It is compaction's, which does not run meanwhile. */
const MEMORY = 128 << 20
/** Small files are rewritten side by side, so that the store's latency is not paid for each. */
const SIDE_BY_SIDE = { bytes: 16 << 20, files: 16 }
/** These give one file for each new partition. Their rows may wait on local disk. */
const PARTITIONED_TOGETHER = { bytes: 512 << 20, files: 10_000 }

export function rewriterFor(table: Table, layout: NewLayout, tools: RewriteTools): Rewriter {
  if (layout.keepsFiles) return promoting(layout)
  return layout.partitionBy ? partitioning(table, layout, layout.partitionBy, tools) : retyping(table, layout, tools)
}

function promoting({ schema }: NewLayout): Rewriter {
  return {
    change: { schema },
    async *rewrite(inputs) {
      yield* inputs.map((input) => ({ inputs: [input] }))
    },
  }
}

/** Each file gives one. Only the retyped columns are decoded; the pages of the others are copied. */
function retyping(table: Table, { schema, properties }: NewLayout, tools: RewriteTools): Rewriter {
  const { partitionColumns } = table
  const wider = storedSchema(schema, partitionColumns)
  const merger = new Merger(table.schema as StructType, partitionColumns, { ...tools, wider })
  const memory = new Share(MEMORY)

  async function retypeFile(input: TableFile): Promise<Rewritten> {
    const { origin, groups } = await open(table, merger, input)
    if (!origin.sources.some(({ isRetyped }) => isRetyped)) return { inputs: [input] }
    return { inputs: [input], output: await storeCopy(table, input, groups(), merger, memory) }
  }

  return {
    change: { schema, replaceProperties: properties },
    async *rewrite(inputs) {
      for (const batch of batchesOf(inputs, SIDE_BY_SIDE)) {
        const outcomes = await Promise.allSettled(
          batch.map((input) => retypeFile(input).catch(blame(table, input, tools))),
        )
        for (const outcome of outcomes) if (outcome.status === 'fulfilled') yield outcome.value
        for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
        await tools.pace(sumOf(batch, ({ size }) => size))
      }
    },
  }
}

/** Stored rows take the way of events' rows, from the buffer on. */
function partitioning(
  table: Table,
  { schema }: NewLayout,
  specs: readonly PartitionSpec[],
  tools: RewriteTools,
): Rewriter {
  const { compressor, log, pace } = tools
  const { view, shape, change } = repartitioned(table, schema, specs, tools.addedPrefix)
  const warnings = new PartitionWarnings(table.store.url, log)
  const rows = new TableRows(table, shape, compressor, new Share(MEMORY), new Spill(log), warnings, view)
  const { buffer, partitioner, schema: wider } = rows.layout
  const merger = new Merger(table.schema as StructType, table.partitionColumns, { ...tools, wider })

  async function take(input: TableFile): Promise<void> {
    const { origin, groups } = await open(table, merger, input)
    for await (const group of groups()) {
      buffer.addStored(rowsToRead(group), (column, leaf, firstRow) =>
        readLeaf(group, origin.sources[leaf], column, firstRow),
      )
      partitioner.route()
      await rows.flushIfFull()
      await pace(sumOf(group.chunks, ({ uncompressedSize }) => uncompressedSize))
    }
  }

  return {
    change,
    async *rewrite(inputs) {
      try {
        for (const batch of batchesOf(inputs, PARTITIONED_TOGETHER)) {
          for (const input of batch) await take(input).catch(blame(table, input, tools))
          await rows.seal()
          const { files: output } = rows.endBatch()
          // Its taker deletes the files if storing them fails.
          yield { inputs: batch, output }
          await output.stored
        }
      } finally {
        await rows.discard()
      }
    },
  }
}

/** Its groups leave out the rows that were deleted when the input was read. */
async function open(table: Table, merger: Merger, input: TableFile) {
  const { path, size } = input
  if (isAbsolute(path)) throw new Error("it lies outside the table's folder")
  const file = await openStoredFile(table.store, path, size)
  const origin = merger.originOf(path, file.footer)
  return {
    origin,
    async *groups() {
      assertRewritable(file.footer)
      for (const { group: metadata, kept } of withoutDeleted(file.footer.groups, await table.deletedIn(path, input))) {
        const group = await fetchRowGroup(file, metadata)
        await prepareToRead(group)
        yield { ...group, ...origin, kept }
      }
    },
  }
}

/** Names the file in what is wrong with it. Trying again does not help then, unless it has left the table meanwhile. */
const blame =
  (table: Table, { path }: TableFile, { signal, dataset }: RewriteTools) =>
  async (error: unknown): Promise<never> => {
    if (error instanceof SluiceError || signal.aborted) throw error
    await table.refresh()
    if (!table.files.has(path)) throw new FencedError()
    const file = `${table.store.url}/${path}`
    if (!(error instanceof InexactValue)) {
      const reason = error instanceof UnreadableFiles ? error.reasons.get(path) : messageOf(error)
      throw new NeedsAttentionError(`${file} cannot be rewritten: ${reason}`)
    }
    const { leaf, from } = error
    const column = leaf.path.join('.').replaceAll('.list.element', '[]').replaceAll('.key_value.value', '{}')
    const value = from ? `a ${from} in ${column} that no ${leaf.type} holds exactly` : `values in ${column}`
    const remedy = commandLine`widen --dataset ${[dataset, ...(from === 'long' ? ['--split'] : [])]}`
    throw new NeedsAttentionError(`${file} has ${value}`, { remedy })
  }

function* batchesOf(inputs: TableFile[], most: { bytes: number; files: number }): Generator<TableFile[]> {
  let batch: TableFile[] = []
  let bytes = 0
  for (const input of inputs) {
    if (batch.length > 0 && (batch.length >= most.files || bytes + input.size > most.bytes)) {
      yield batch
      ;[batch, bytes] = [[], 0]
    }
    batch.push(input)
    bytes += input.size
  }
  if (batch.length > 0) yield batch
}
