import { CommanderError } from 'commander'
import { ConfigError, explain, NeedsAttentionError, problemOf } from '../core/errors.ts'
import { printable } from '../core/printable.ts'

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
