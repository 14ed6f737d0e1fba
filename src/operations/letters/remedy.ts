import { commandLine } from '../../core/command-line.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import { adviceFor, type KnownCause, type ReplayOptions } from './advice.ts'

/** Commands are quoted for a POSIX shell, and change nothing as they stand. */
export interface Remedy {
  /** What most likely mends letters of this kind. */
  advice: string
  /** How to write the file that the command names, if it names a new one. */
  preparation?: string
  /** Previews the replay that follows, or exports or previews the purge of letters that no replay can land. */
  command: string
  /** What the command does, and what it takes to go further. */
  effect: string
  /** The way out if the advice does not apply. */
  otherwise?: { advice: string; command: string }
}

export interface Selection {
  filter: LetterFilter
  /** Whether the filter also finds letters of other kinds, which must not be purged with these. */
  findsOthers?: boolean
  /** The options of a replay that has just failed. The next one needs them too, unless the remedy replaces one. */
  given?: ReplayOptions
}

const EFFECTS = {
  replay: 'This only previews. Add --yes to replay.',
  purge: 'This only previews. Add --yes to erase the letters for good.',
  export: 'This prints the letters with all their bytes, and changes nothing.',
}

export function remedyFor(cause: KnownCause, table: ConfiguredTable, selection: Selection): Remedy {
  const { filter, findsOthers, given } = selection
  const { id, topic, schemaId, field, message } = filter
  const letters = words({ dataset: table.name, id, topic, cause: filter.cause, 'schema-id': schemaId, field, message })
  const replay = (options?: ReplayOptions) => {
    const { writerSchema, transform, bypassParser } = { ...given, ...options }
    const more = [...words({ 'writer-schema': writerSchema, transform }), ...(bypassParser ? ['--bypass-parser'] : [])]
    return commandLine`dlq replay ${[...letters, ...more]}`
  }
  const { advice, preparation, action, options, otherwise } = adviceFor(cause, table.dataset)
  const verb = action === 'purge' && findsOthers ? 'export' : action
  const remedy = {
    advice,
    preparation,
    command: verb === 'replay' ? replay(options) : commandLine`dlq ${verb} ${letters}`,
    effect: EFFECTS[verb],
  }
  if (!otherwise) return remedy
  if (otherwise.options)
    return { ...remedy, otherwise: { advice: `${otherwise.advice} To preview:`, command: replay(otherwise.options) } }
  if (findsOthers) return remedy
  const purge = { advice: `${otherwise.advice} To preview their purge:`, command: commandLine`dlq purge ${letters}` }
  return { ...remedy, otherwise: purge }
}

const words = (options: Record<string, string | string[] | undefined>) =>
  Object.entries(options).flatMap(([name, values = []]) => [values].flat().flatMap((value) => [`--${name}`, value]))
