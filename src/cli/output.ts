import { once } from 'node:events'
import { StringDecoder } from 'node:string_decoder'
import { CommanderError } from 'commander'
import { commandLine } from '../core/command-line.ts'
import { ConfigError, explain, NeedsAttentionError, problemOf, SluiceError } from '../core/errors.ts'
import { printable } from '../core/printable.ts'
import type { OffsetSpan } from '../operations/scope.ts'
import type { Unmerged } from '../tasks/keep-current.ts'

export const plural = (count: number, noun: string) =>
  `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`

export const describeSpans = (spans: OffsetSpan[]) =>
  spans.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(', ')

/** Prints a result as one JSON value, or as lines for people. */
export function printResult<T>(result: T, json: boolean | undefined, describe: (result: T) => string[]): void {
  const lines = json ? [JSON.stringify(result)] : describe(result)
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''))
}

/** Pads each cell to the widest of its column. */
export function alignColumns(rows: string[][]): string[] {
  const widths = (rows[0] ?? []).map((_, column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0))
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]))
      .join('  ')
      .trimEnd(),
  )
}

const CLEAR_LINE = '\r\x1b[K'
const CHUNK_LENGTH = 1 << 16

/** One that is too long to hold comes as chunks of UTF-8, with its line feed. */
type Line = string | AsyncIterable<Buffer>

/** Prints lines as they come, no faster than the reader takes them. */
export async function printLines(lines: AsyncIterable<Line> | Line[]): Promise<void> {
  let pending = ''
  const flush = () => {
    if (pending) process.stdout.write(pending)
    pending = ''
  }
  try {
    for await (const line of lines) {
      if (typeof line !== 'string') {
        flush()
        await printChunks(line)
        continue
      }
      // One write serves many lines, yet none is held back while the source waits.
      if (!pending) setImmediate(flush)
      pending += `${printable(line)}\n`
      if (pending.length >= CHUNK_LENGTH) flush()
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain')
    }
  } finally {
    flush()
  }
}

async function printChunks(chunks: AsyncIterable<Buffer>): Promise<void> {
  const decoder = new StringDecoder()
  for await (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += CHUNK_LENGTH) {
      const text = decoder.write(chunk.subarray(at, at + CHUNK_LENGTH))
      if (!process.stdout.write(text.split('\n').map(printable).join('\n'))) await once(process.stdout, 'drain')
    }
  }
}

/** On a terminal, lends the work a line to show its progress on. */
export async function withProgress<T>(work: (show?: (text: string) => void) => Promise<T>) {
  const { stderr } = process
  if (!stderr.isTTY) return work()
  try {
    // A line that wraps could not be cleared.
    return await work((text) => stderr.write(CLEAR_LINE + printable(text).slice(0, (stderr.columns || Infinity) - 1)))
  } finally {
    stderr.write(CLEAR_LINE)
  }
}

/** For a command whose rows have landed in the log, and not in its current table. */
export function throwIfUnmerged({ unmerged = [] }: { unmerged?: Unmerged[] }): void {
  if (unmerged.length === 0) return
  const lines = unmerged.map(({ table, reason }) => `what has landed is not in the current table ${table}: ${reason}`)
  const [{ code, remedy = commandLine`merge --yes` }] = unmerged
  const needsPerson = code === 'NEEDS_ATTENTION' || code === 'INVALID_CONFIG'
  throw needsPerson
    ? new NeedsAttentionError(lines.join('\n'), { remedy })
    : new SluiceError(code, lines.join('\n'), { remedy })
}

const FAILED = 1
const WRONG_USAGE = 2
const NEEDS_ATTENTION = 3

/** Prints an error, and returns the exit status that it calls for. */
export function report(error: unknown): number {
  // Commander has already printed its own errors, and ends `--help` this way too.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : WRONG_USAGE
  const problem = problemOf(error)
  const text = [explain(problem), problem.stack && `${problem.code}: ${problem.stack}`].filter(Boolean).join('\n')
  process.stderr.write(`sluice: ${text.split('\n').map(printable).join('\n')}\n`)
  if (error instanceof ConfigError) return WRONG_USAGE
  return error instanceof NeedsAttentionError ? NEEDS_ATTENTION : FAILED
}
