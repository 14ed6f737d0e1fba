import { printable } from '../core/printable.ts'
import type { TableFailure } from '../operations/maintenance/each-table.ts'
import { report } from './report.ts'

/** Prints each failure, and has the command exit with the highest status that one of them calls for. */
export function reportTableFailures(action: string, failures: TableFailure[]): void {
  for (const { table, error } of failures) {
    process.stderr.write(`sluice: could not ${action} ${printable(table)}\n`)
    process.exitCode = Math.max(Number(process.exitCode ?? 0), report(error))
  }
}
