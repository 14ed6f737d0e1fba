import { type Command, InvalidArgumentError } from 'commander'
import type { z } from 'zod'
import { ConfigError } from '../core/errors.ts'

export interface GlobalOptions {
  /** The config file's path. */
  config: string
  dataset?: string
}

export const YES = ['--yes', 'do it; without this, only tell what would happen'] as const
export const JSON_RESULT = ['--json', 'print the result as JSON'] as const
export const JSON_REPORT = ['--json', 'print the report as JSON'] as const

/** Imports the config's schema only now, as `--help` has no use for it. */
export const loadConfig = async (file: string) => (await import('../config/load.ts')).loadConfig(file)

export function withPartitionFilter(command: Command): Command {
  return command
    .option('--topic <topic>', 'only this topic')
    .option('--partition <number>', 'only this partition', wholeNumber)
}

export function wholeNumber(text: string): number {
  if (/^\d{1,10}$/.test(text)) return Number(text)
  throw new InvalidArgumentError('It must be a whole number.')
}

/** An option's value, if it is given, read as the config reads a value of that kind. */
export function optionOf<Value>(kind: z.ZodType<Value>, text: string | undefined, option: string): Value | undefined {
  const { data, error } = kind.optional().safeParse(text)
  if (error) throw new ConfigError(`${option}: ${error.issues[0].message}`)
  return data
}
