import type { Share } from '../../core/capacity/memory.ts'
import { forEachLimited } from '../../core/concurrency.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import type { RowGroup } from '../../parquet/write/chunk.ts'
import { type FileFormat, ParquetFile } from '../../parquet/write/file.ts'
import { discardFiles } from '../../store/discard.ts'
import type { Upload } from '../../store/store.ts'
import type { DataFile, Table } from '../../table/table.ts'
import type { EncodedStats } from '../../table/table-format.ts'
import { type IdentifiedFormat, identified } from './identified-format.ts'

export type SealedFile = DataFile & { stats: EncodedStats }

interface OpenFile {
  parquet: ParquetFile
  withIds: IdentifiedFormat | undefined
  partitionValues: PartitionValues
  path: string
  stamp: number
  isStreamed: boolean
  heldBytes: number
}

/** A file stays in memory until it is this large, so only large files are ever open in the store. */
const STREAM_BYTES = { inParts: 4 << 20, writtenThrough: 1 << 20 }
export const MAX_UPLOADS = 16
/** Each column of each row group takes a few objects until its file's footer is written. */
export const CHUNK_OVERHEAD = 1000
/** A sealed file's entry, with the copies that its commit makes. */
export const SEALED_OVERHEAD = 4000

/**
 * The Parquet files that one commit adds to one table. They are stored in the background, in order, and what is on
 * its way counts against the memory until the store has it.
 */
export class DataFiles {
  rows = 0
  /** Resolves once the store has all that was sent so far. After a failure it stays rejected. */
  stored: Promise<void> = Promise.resolve()
  readonly sealed: SealedFile[] = []
  private readonly open = new Map<string, OpenFile>()
  /** Those that get no more rows. They are sent a few megabytes at a time. */
  private ended: OpenFile[] = []
  private endedBytes = 0
  private readonly paths: string[] = []
  private readonly uploads = new Map<string, Upload>()
  private count = 0
  private streams = 0
  private openBytes = 0

  constructor(
    private readonly table: Table,
    private readonly memory: Share,
  ) {}

  /** What stays in memory until the files are sealed or committed. */
  get heldBytes(): number {
    return this.openBytes + this.endedBytes + this.count * SEALED_OVERHEAD
  }

  get isEmpty(): boolean {
    return this.count === 0
  }

  /**
   * Resolves to the path of the file that takes them.
   * @param isLast whether the partition's file gets no more rows
   */
  async add(format: FileFormat, rows: RowGroup, partitionValues: PartitionValues, isLast: boolean): Promise<string> {
    const key = JSON.stringify(partitionValues)
    const withIds = this.table.traits.identifiesColumns ? await identified(this.table, format) : undefined
    const file = this.open.get(key) ?? this.begin(key, format, withIds, partitionValues)
    const group = withIds?.complete(rows, partitionValues) ?? rows
    const before = file.parquet.pendingBytes
    file.parquet.add(group)
    this.rows += group.rows
    this.hold(file, file.parquet.pendingBytes - before + group.chunks.length * CHUNK_OVERHEAD)
    const streamBytes = STREAM_BYTES[this.table.store.writesThrough ? 'writtenThrough' : 'inParts']
    if (isLast) this.end(key, file)
    else if (file.parquet.pendingBytes >= streamBytes && (file.isStreamed || this.streams < MAX_UPLOADS))
      this.stream(file)
    if (this.openBytes > this.memory.limit / 4) this.seal()
    else if (this.endedBytes > this.memory.limit / 32) {
      const earlier = this.stored
      this.sendEnded()
      await earlier
    }
    return file.path
  }

  /** Finishes the open files. */
  seal(): void {
    for (const [key, file] of this.open) this.end(key, file)
    this.sendEnded()
  }

  /** Only for files that no commit can still land. */
  async discard(): Promise<void> {
    await this.stored.catch(() => {})
    await Promise.all([...this.uploads.values()].map((upload) => upload.abort()))
    await discardFiles(this.table.store, this.paths)
  }

  private begin(
    key: string,
    format: FileFormat,
    withIds: IdentifiedFormat | undefined,
    partitionValues: PartitionValues,
  ): OpenFile {
    const name = this.table.newDataFile(partitionValues)
    const parquet = new ParquetFile(withIds ?? format)
    const file = { parquet, withIds, partitionValues, ...name, isStreamed: false, heldBytes: 0 }
    this.open.set(key, file)
    this.hold(file, file.parquet.pendingBytes)
    this.count++
    return file
  }

  private hold(file: OpenFile, bytes: number): void {
    file.heldBytes += bytes
    this.openBytes += bytes
  }

  private end(key: string, file: OpenFile): void {
    this.open.delete(key)
    this.streams -= Number(file.isStreamed)
    this.openBytes -= file.heldBytes
    this.ended.push(file)
    this.endedBytes += file.heldBytes
  }

  private sendEnded(): void {
    const { ended, endedBytes } = this
    if (ended.length === 0) return
    this.ended = []
    this.endedBytes = 0
    this.send(endedBytes, () =>
      forEachLimited(ended, MAX_UPLOADS, async (file) => {
        const { path, stamp, partitionValues, parquet, withIds } = file
        const stats = this.table.encodeStats(parquet.finish(), Object.keys(partitionValues))
        await (await this.write(file, parquet.take())).finish()
        this.uploads.delete(path)
        this.sealed.push({ path, stamp, partitionValues, stats, size: parquet.size, columns: withIds?.schema })
      }),
    )
  }

  private stream(file: OpenFile): void {
    if (!file.isStreamed) this.streams++
    file.isStreamed = true
    const bytes = file.parquet.pendingBytes
    const parts = file.parquet.take()
    this.hold(file, -bytes)
    this.send(bytes, () => this.write(file, parts))
  }

  private send(bytes: number, work: () => Promise<unknown>): void {
    const sent = this.stored.then(async () => void (await work()))
    this.stored = this.memory.during(bytes, sent)
    // The commit reports it, at the latest.
    this.stored.catch(() => {})
  }

  private async write({ path }: OpenFile, parts: Uint8Array[]): Promise<Upload> {
    let upload = this.uploads.get(path)
    if (!upload) {
      this.paths.push(path)
      upload = await this.table.store.upload(path)
      this.uploads.set(path, upload)
    }
    await upload.write(parts)
    return upload
  }
}
