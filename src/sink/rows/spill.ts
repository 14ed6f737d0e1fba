import { randomUUID } from 'node:crypto'
import { closeSync, openSync, readSync, statfsSync, unlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { messageOf } from '../../core/errors.ts'
import type { Log } from '../../core/log.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import type { RowBuffer } from '../../engine/row-buffer.ts'

/** Some rows of one partition. Those that the disk refused keep their bytes. */
interface Piece {
  rows: number
  position: number
  size: number
  bytes?: Uint8Array
}

const REMEDY = 'set TMPDIR to a folder with room'
const PIECE_OVERHEAD = 100
/** Linux's number for a file system in memory, where a spill would count against the process's limit. */
const TMPFS = 0x01021994

/**
 * The rows of a batch's small table partitions, which wait on local disk so that each partition makes one file, not one
 * for each time that the buffer fills. They are not durable, and need not be: nothing refers to them until the commit.
 *
 * The file has no name, so it goes with the process. It is read and written synchronously, in place in the engine's memory.
 */
export class Spill {
  private readonly byPartition = new Map<string, { values: PartitionValues; pieces: Piece[] }>()
  private file: number | undefined
  private size = 0
  /** For the rest of the batch, rows then go to smaller files. */
  hasFailed = false
  heldBytes = 0

  constructor(private readonly log: Log | undefined) {}

  get partitions(): number {
    return this.byPartition.size
  }

  has(values: PartitionValues): boolean {
    return this.byPartition.has(JSON.stringify(values))
  }

  /** Takes the next rows of a sorted buffer; or returns false, and leaves them there. */
  add(values: PartitionValues, buffer: RowBuffer, rows: number): boolean {
    if (this.hasFailed || !this.attempt(() => (this.file ??= openUnnamed()))) return false
    const bytes = buffer.save(rows)
    const piece: Piece = { rows, position: this.size, size: bytes.length }
    if (this.attempt(() => writeFileSync(this.file as number, bytes))) this.size += piece.size
    else piece.bytes = bytes.slice()
    const key = JSON.stringify(values)
    const partition = this.byPartition.get(key) ?? { values, pieces: [] }
    this.byPartition.set(key, partition)
    partition.pieces.push(piece)
    this.heldBytes += PIECE_OVERHEAD + (piece.bytes?.length ?? 0)
    return true
  }

  /** Adds one piece after another to the buffer, and yields after each. */
  *restore(buffer: RowBuffer): Generator<{ values: PartitionValues; isLast: boolean }> {
    for (const { values, pieces } of this.byPartition.values()) {
      for (const [index, { rows, position, size, bytes }] of pieces.entries()) {
        buffer.restore(rows, size, (room) => {
          if (bytes) room.set(bytes)
          else if (readSync(this.file as number, room, 0, size, position) !== size)
            throw new Error('the file of spilled rows is cut short')
        })
        yield { values, isLast: index === pieces.length - 1 }
      }
    }
  }

  clear(): void {
    if (this.file !== undefined) closeSync(this.file)
    this.file = undefined
    this.byPartition.clear()
    this.size = this.heldBytes = 0
    this.hasFailed = false
  }

  private attempt(work: () => unknown): boolean {
    try {
      work()
    } catch (error) {
      this.hasFailed = true
      const message = `cannot spill rows to local disk, so this batch makes smaller files; ${REMEDY}`
      this.log?.warn({ error: messageOf(error) }, message)
    }
    return !this.hasFailed
  }
}

/** Why rows cannot be spilled, if they cannot. It leaves nothing behind. */
export function spillProblem(): string | undefined {
  let file: number | undefined
  try {
    file = openUnnamed()
    writeFileSync(file, 'probe')
    return undefined
  } catch (error) {
    return `rows cannot be spilled to local disk (${messageOf(error)}), so many table partitions make smaller files; ${REMEDY}`
  } finally {
    if (file !== undefined) closeSync(file)
  }
}

function openUnnamed(): number {
  const folder = !process.env.TMPDIR && statfsSync(tmpdir()).type === TMPFS ? '/var/tmp' : tmpdir()
  const path = join(folder, `sluice-spill-${randomUUID()}`)
  const file = openSync(path, 'wx+', 0o600)
  unlinkSync(path)
  return file
}
