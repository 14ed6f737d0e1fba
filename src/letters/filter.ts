import { ConfigError } from '../core/errors.ts'
import { printable } from '../core/printable.ts'
import { byPartition, type PartitionName } from '../core/source.ts'
import type { Place } from './ledger.ts'
import type { FileGroup } from './letter-index.ts'
import type { SharedCause, StoredLetter } from './stored-letter.ts'

/** The offsets of some letters, by `epochKey`. */
export type LetterOffsets = Map<string, number[]>

export const epochKey = ({ topic, partition }: PartitionName, epoch: number) => `${topic}/${partition}@${epoch}`

/** A letter must meet every condition given. Text stands for its UTF-8 bytes. */
export interface LetterFilter {
  /** One id, or any of several. */
  id?: string | string[]
  topic?: string
  partition?: number
  /** A cause code. */
  cause?: string
  /** Here and in `field`, `-` finds the letters that have none. */
  schemaId?: string
  /** The field that fails. */
  field?: string
  /** The cause's whole message, whatever numbers it holds. */
  message?: string
  /** The event's timestamp, in milliseconds, is at or after `since` and before `until`. */
  since?: number
  until?: number
  /** The whole key. */
  key?: string | Uint8Array
  /** Found in the event's key, its value or a header's value. */
  contains?: string | Uint8Array
  /** Set by `resolveQuery`, in place of `message`: found anywhere in the cause, in upper or lower case. */
  messagePart?: string
  /** Set by `resolveQuery`, in place of `key`: the letters that turned out to have it. */
  withKey?: LetterOffsets
}

/** Spells a filter's name as its reader knows it: as an option, or as a form's box. */
type FilterNaming = (option: string) => string

/** A filter cannot be used as it is written. */
export class FilterError extends ConfigError {
  /** @param option as the commands name it, without the dashes */
  constructor(
    readonly option: string,
    private readonly problem: string | ((name: FilterNaming) => string),
  ) {
    super()
    this.message = this.inTermsOf((each) => `--${each}`)
  }

  inTermsOf(name: FilterNaming): string {
    return `${name(this.option)}: ${typeof this.problem === 'string' ? this.problem : this.problem(name)}`
  }
}

export const NONE = '-'

/** What messages that differ only in their numbers have in common. */
export const wordingOf = (message: string) => message.replace(/(?<![\w-])\d+\b/g, 'N')

export type CompiledFilter = ReturnType<typeof compileFilter>

/** The filter as a test for each level, so that partitions and files which cannot match are never read. */
export function compileFilter(filter: LetterFilter) {
  const { since = -Infinity, until = Infinity } = filter
  if ([since, until].some((time) => typeof time !== 'number' || Number.isNaN(time)))
    throw new ConfigError("a filter's since and until must be milliseconds since 1970")
  // As from a script's unset variable, it would have a purge erase everything.
  if (filter.contains?.length === 0) throw new FilterError('contains', 'is empty, and so would match every letter')
  const isTimed = since > -Infinity || until < Infinity
  const hasMessage = messageTest(filter)
  const isByCause = (filter.cause ?? filter.schemaId ?? filter.field ?? hasMessage) !== undefined
  const ids = filter.id === undefined ? undefined : [filter.id].flat().map(parseId)
  const { withKey } = filter
  const key = filter.key === undefined || withKey ? undefined : Buffer.from(filter.key).toString('base64')
  const needle = filter.contains === undefined ? undefined : Buffer.from(filter.contains)

  const idsIn = (source: PartitionName, epoch?: number) =>
    ids?.filter((id) => byPartition(id, source) === 0 && allows(epoch, id.epoch)).map(({ offset }) => offset)
  const keyedIn = (source: PartitionName, epoch: number) => withKey && (withKey.get(epochKey(source, epoch)) ?? [])
  const hasCause = (each: SharedCause) =>
    allows(filter.cause, each.code) &&
    allows(filter.schemaId, each.schemaId ?? NONE) &&
    allows(filter.field, each.path ?? NONE) &&
    (!hasMessage || hasMessage(each))
  const isInTime = (time: number | null) => time !== null && time >= since && time < until

  return {
    since,
    until,
    isTimed,
    /** Whether a letter's cause and time decide whether it matches. */
    isCoarse: (ids ?? key ?? withKey ?? needle) === undefined,
    /** Whether `letters` looks into the events' bytes. */
    needsBytes: needle !== undefined,
    hasCause,
    partition: (source: PartitionName) =>
      allows(filter.topic, source.topic) && allows(filter.partition, source.partition) && idsIn(source)?.length !== 0,
    group: (source: PartitionName, { epoch, files, last }: FileGroup) =>
      [idsIn(source, epoch), keyedIn(source, epoch)].every(
        (offsets) => !offsets || within(offsets, Number(files[0].first), last).length > 0,
      ),
    /** Of one epoch's letters, those that match and lie past the offset `reached`. */
    letters(source: PartitionName, epoch: number, letters: StoredLetter[], reached: number): StoredLetter[] {
      const offsets = ids && new Set(idsIn(source, epoch))
      const keyed = withKey && new Set(within(keyedIn(source, epoch) ?? [], letters[0]?.offset, letters.at(-1)?.offset))
      return letters.filter(
        (letter) =>
          letter.offset > reached &&
          (!offsets || offsets.has(letter.offset)) &&
          (!keyed || keyed.has(letter.offset)) &&
          (!isByCause || hasCause(letter.sharedCause)) &&
          (key === undefined || key === letter.key) &&
          (!isTimed || isInTime(letter.timestamp)) &&
          (!needle || letter.contains(needle)),
      )
    },
  }
}

const allows = (wanted: unknown, actual: unknown) => wanted === undefined || wanted === actual

const within = (offsets: number[], first = 0, last = -1) => offsets.filter((each) => first <= each && each <= last)

function messageTest({ message, messagePart }: LetterFilter): ((cause: SharedCause) => boolean) | undefined {
  if (messagePart !== undefined) {
    const part = printable(messagePart).toLowerCase()
    // Lists print the field before the message.
    return ({ path, message }) =>
      [path ? `${path}: ${message}` : message, wordingOf(message)].some((text) =>
        printable(text).toLowerCase().includes(part),
      )
  }
  if (message === undefined) return undefined
  const wording = wordingOf(message)
  return (cause) => wording === wordingOf(cause.message)
}

export function parseId(id: string): Place {
  const [, topic, partition, offset, epoch = '0'] = /^(.+)\/(\d+)\/(\d+)(?:@(\d+))?$/s.exec(id) ?? []
  if (!topic) throw new ConfigError(`${JSON.stringify(id)} is not a letter's id, which looks like orders/0/41`)
  return { topic, partition: Number(partition), offset: Number(offset), epoch: Number(epoch) }
}
