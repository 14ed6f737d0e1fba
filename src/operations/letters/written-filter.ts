import { suggest } from '../../config/problems.ts'
import { readTime, WRITTEN_TIME } from '../../config/schema/values.ts'
import { CAUSE_CODES } from '../../core/errors.ts'
import { FilterError, type LetterFilter } from '../../letters/filter.ts'

/** A filter as a person writes it. */
export interface WrittenFilter extends Omit<LetterFilter, 'since' | 'until' | 'partition'> {
  partition?: number | string
  /** Milliseconds, or text such as `2027-01-02 09:00` or `2h ago`. */
  since?: number | string
  until?: number | string
}

/** Reads what needs no look at the letters. A key, a message and a text to look for stay as they are. */
export function letterFilterOf(written: WrittenFilter): LetterFilter {
  const { id, topic, schemaId, field, message, messagePart, key, withKey, contains } = written
  const [since, until] = [millisOf(written.since, 'since'), millisOf(written.until, 'until')]
  if (since !== undefined && until !== undefined && since >= until)
    throw new FilterError('since', (name) => `must be earlier than ${name('until')}, or no letter can match`)
  return {
    id: Array.isArray(id) ? id.map((each) => each.trim()) : id?.trim(),
    topic: topic?.trim(),
    partition: partitionOf(written.partition),
    cause: causeOf(written.cause),
    schemaId: schemaId?.trim(),
    field: field?.trim(),
    ...{ message, messagePart, since, until, key, withKey, contains },
  }
}

function millisOf(time: number | string | undefined, option: string): number | undefined {
  if (typeof time !== 'string') return time
  const millis = readTime(time)
  if (millis === undefined) throw new FilterError(option, `must be ${WRITTEN_TIME}`)
  return millis
}

function partitionOf(partition: number | string | undefined): number | undefined {
  if (typeof partition !== 'string') return partition
  if (/^\s*\d{1,10}\s*$/.test(partition)) return Number(partition)
  throw new FilterError('partition', 'must be a whole number')
}

function causeOf(text: string | undefined): string | undefined {
  if (text === undefined) return undefined
  const code = CAUSE_CODES.find((each) => each === text.trim().toUpperCase())
  if (!code) throw new FilterError('cause', `is no cause's code; ${suggest(text.trim(), CAUSE_CODES)}`)
  return code
}

/** The bytes that a text stands for if it is in quotes or in hex, as keys and headers are printed. */
export function printedBytes(text: string): Buffer | undefined {
  if (/^0x([\da-f]{2})+$/i.test(text)) return Buffer.from(text.slice(2), 'hex')
  if (!/^".*"$/s.test(text)) return undefined
  try {
    return Buffer.from(JSON.parse(text))
  } catch {
    return Buffer.from(text.slice(1, -1))
  }
}
