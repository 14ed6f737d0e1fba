import { once } from 'node:events'
import { StringDecoder } from 'node:string_decoder'
import { printable } from '../core/printable.ts'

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
