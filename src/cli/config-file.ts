import { existsSync } from 'node:fs'
import { InvalidArgumentError } from 'commander'
import { ConfigError } from '../core/errors.ts'

const USUAL_NAMES = ['sluice.json', 'sluice.yaml', 'sluice.yml']

/** Configs are not merged, and the last must not win in silence. */
export function onlyConfig(file: string, earlier: string | undefined): string {
  if (earlier === undefined) return file
  throw new InvalidArgumentError(`The option is given twice, first as ${earlier}, and Sluice reads one config.`)
}

/** The config of a command that names none. It need not exist. */
export function usualConfig(): string {
  const found = USUAL_NAMES.filter((name) => existsSync(name))
  if (found.length > 1) throw new ConfigError(`this folder has ${found.join(' and ')}; keep one, or choose with -c`)
  return found[0] ?? USUAL_NAMES[0]
}
