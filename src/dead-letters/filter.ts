import { ConfigError } from '../core/errors.ts'
import { byPartition, type PartitionName } from '../core/source.ts'
import type { FileGroup } from './catalog.ts'
import type { Place } from './place.ts'
import type { Fault, StoredLetter } from './stored-letter.ts'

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
  /** The field at fault. */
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
  if (filter.contains?.length === 0) throw new ConfigError('--contains: is empty, and so would match every letter')
  const isTimed = since > -Infinity || until < Infinity
  const wording = filter.message === undefined ? undefined : wordingOf(filter.message)
  const isByFault = (filter.cause ?? filter.schemaId ?? filter.field ?? wording) !== undefined
  const ids = filter.id === undefined ? undefined : [filter.id].flat().map(parseId)
  const key = filter.key === undefined ? undefined : Buffer.from(filter.key).toString('base64')
  const needle = filter.contains === undefined ? undefined : Buffer.from(filter.contains)

  const idsIn = (source: PartitionName, epoch?: number) =>
    ids?.filter((id) => byPartition(id, source) === 0 && allows(epoch, id.epoch)).map(({ offset }) => offset)
  const fault = ({ code, schemaId = NONE, path = NONE, message }: Fault) =>
    allows(filter.cause, code) &&
    allows(filter.schemaId, schemaId) &&
    allows(filter.field, path) &&
    (wording === undefined || wording === wordingOf(message))
  const isInTime = (time: number | null) => time !== null && time >= since && time < until

  return {
    since,
    until,
    isTimed,
    /** Whether a letter's fault and time settle it. */
    isCoarse: (ids ?? key ?? needle) === undefined,
    fault,
    partition: (source: PartitionName) =>
      allows(filter.topic, source.topic) && allows(filter.partition, source.partition) && idsIn(source)?.length !== 0,
    group: (source: PartitionName, { epoch, files, last }: FileGroup) =>
      idsIn(source, epoch)?.some((offset) => files[0].first <= offset && offset <= last) ?? true,
    /** Of one epoch's letters, those that match and lie past the offset `reached`. */
    letters(source: PartitionName, epoch: number, letters: StoredLetter[], reached: number): StoredLetter[] {
      const offsets = ids && new Set(idsIn(source, epoch))
      return letters.filter(
        (letter) =>
          letter.offset > reached &&
          (!offsets || offsets.has(letter.offset)) &&
          (!isByFault || fault(letter.fault)) &&
          (key === undefined || key === letter.key) &&
          (!isTimed || isInTime(letter.timestamp)) &&
          (!needle || contains(letter, needle)),
      )
    },
  }
}

const allows = (wanted: unknown, actual: unknown) => wanted === undefined || wanted === actual

function contains(letter: StoredLetter, needle: Buffer): boolean {
  const { key, value, headers } = letter.event()
  const parts = [value, key, ...headers.map((header) => header.value)]
  return parts.some((part) => part?.includes(needle))
}

export function parseId(id: string): Place {
  const [, topic, partition, offset, epoch = '0'] = /^(.+)\/(\d+)\/(\d+)(?:@(\d+))?$/s.exec(id) ?? []
  if (!topic) throw new ConfigError(`${JSON.stringify(id)} is not a letter's id, which looks like orders/0/41`)
  return { topic, partition: Number(partition), offset: Number(offset), epoch: Number(epoch) }
}
