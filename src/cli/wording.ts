import { printable } from '../core/printable.ts'
import type { OffsetSpan } from '../lake/target.ts'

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
  const widths = rows[0].map((_, column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0))
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]))
      .join('  ')
      .trimEnd(),
  )
}
