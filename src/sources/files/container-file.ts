import { createHash } from 'node:crypto'
import type { Stats } from 'node:fs'
import { stat } from 'node:fs/promises'
import { getSystemErrorMap } from 'node:util'
import { forEachLimited } from '../../core/concurrency.ts'
import { ConfigError, messageOf, SluiceError } from '../../core/errors.ts'
import type { Block, OpenContainer, Splitter } from '../../formats/container.ts'
import { avro, isContainer, jsonLines } from '../../formats/formats.ts'
import { FileWindow } from './file-window.ts'

/** A container file that has been read through once. */
export interface ContainerFile {
  path: string
  stats: Stats
  sha256: string
  /** The offset after its last record. */
  end: number
  /** The offset after its last whole block. A file that ends inside a block has one more, for the rest. */
  soundEnd: number
  /** Whether its last record is a whole line but for the line break. */
  isOpen: boolean
  /** A hash of its first block, which appending leaves as it is. The writer's random sync marker is part of that. */
  head: string
  open: OpenContainer
}

interface ScanOptions {
  /** Whether a file is taken for JSON Lines by its first character, and not only by its name. */
  takesJson?: boolean
  signal?: AbortSignal
  /** Is told of each stretch of bytes that has been read. */
  onRead?(bytes: number): void
}

const JSON_LINES_NAME = /\.(jsonl|ndjson)$/i
const PARALLEL_SCANS = 4
const PROBLEMS_SHOWN = 20

/** Leaves out files of no bytes. Throws a `ConfigError` that names the files that cannot be ingested, if there are any. */
export async function scanFiles(paths: string[], options: ScanOptions = {}): Promise<ContainerFile[]> {
  const files: (ContainerFile | undefined)[] = []
  const problems: string[] = []
  const open = await avro.containers()
  await forEachLimited(paths.entries(), PARALLEL_SCANS, async ([index, path]) => {
    try {
      files[index] = await scan(path, open, options)
    } catch (error) {
      if (options.signal?.aborted) throw new SluiceError('STOPPED', 'stopped before anything was ingested')
      const { errno = 0 } = error as NodeJS.ErrnoException
      problems[index] = `${path}: ${getSystemErrorMap().get(errno)?.[1] ?? messageOf(error)}`
    }
  })
  const lines = problems.filter(Boolean)
  if (lines.length === 0) return files.filter((file) => file !== undefined)
  const more = lines.length > PROBLEMS_SHOWN ? [`and ${lines.length - PROBLEMS_SHOWN} more`] : []
  throw new ConfigError([...lines.slice(0, PROBLEMS_SHOWN), ...more, 'Nothing was ingested.'].join('\n'))
}

async function scan(path: string, openAvro: OpenContainer, { takesJson, signal, onRead }: ScanOptions) {
  const stats = await stat(path)
  if (stats.isDirectory()) throw new Error('not an Avro container file: it is a folder; name the files in it')
  if (!stats.isFile()) throw new Error('it is a pipe or a device, which cannot be read twice; save it as a file first')
  // Jobs leave such files for partitions without rows, and as markers.
  if (stats.size === 0) return undefined
  const hash = createHash('sha256')
  const window = await FileWindow.open(path, stats, hash)
  try {
    await window.fill(jsonLines.START_BYTES)
    const start = window.bytes.subarray(0, jsonLines.START_BYTES)
    const isJson = JSON_LINES_NAME.test(path) || (takesJson && jsonLines.startsLikeJson(start))
    const open = isJson && !isContainer(start, 0, start.length) ? jsonLines.openLines : openAvro
    const { blocks, splitter } = await open(window)
    onRead?.(window.position)
    let end = 0
    let soundEnd = 0
    let isOpen = false
    let head = ''
    for await (const block of blocks) {
      signal?.throwIfAborted()
      end += block.count || (await offsetsOfEmpty(block, splitter))
      if (!block.damage && block.end !== 'cut') soundEnd = end
      isOpen = block.end === 'open'
      head ||= createHash('sha256').update(block.raw).digest('hex')
      onRead?.(block.raw.length)
    }
    return { path, stats, sha256: hash.digest('hex'), end, soundEnd, isOpen, head, open }
  } finally {
    await window.close()
  }
}

/** The SHA-256 of the file's first bytes, for each of these rising lengths. */
export async function prefixHashes({ path, stats }: ContainerFile, lengths: number[]): Promise<string[]> {
  if (lengths.length === 0) return []
  const hash = createHash('sha256')
  const hashes: string[] = []
  const window = await FileWindow.open(path, stats)
  try {
    for (const length of lengths) {
      while (window.position < length) {
        await window.fill(1)
        hash.update(window.take(Math.min(window.bytes.length, length - window.position)))
      }
      hashes.push(hash.copy().digest('hex'))
    }
    return hashes
  } finally {
    await window.close()
  }
}

/** Whether the line that is open after so many bytes has more to it. */
export async function goesOnAfter({ path, stats }: ContainerFile, length: number): Promise<boolean> {
  const window = await FileWindow.open(path, stats)
  try {
    window.position = length
    return await jsonLines.goesOn(window)
  } finally {
    await window.close()
  }
}

/**
 * A block takes as many offsets as it declares records, whatever it holds, so a place in a file is found without
 * decompressing what lies before it. One that declares none still needs an offset if it is damaged.
 */
export async function offsetsOfEmpty(block: Block, splitter: Splitter): Promise<number> {
  return 'bounds' in (await splitter.split(block)) ? 0 : 1
}
