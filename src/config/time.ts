import { ConfigError } from '../core/errors.ts'
import { durationOrZero, parseTime } from './schema/values.ts'

export const WRITTEN_TIME = 'a time such as "2026-03-01 10:00" or "10:00", in UTC unless it has a zone, or "2h ago"'

/** A time as a person writes it, in milliseconds. */
export function timeOf(text: string | undefined, option: string): number | undefined {
  if (text === undefined) return undefined
  const time = readTime(text)
  if (time === undefined) throw new ConfigError(`${option}: must be ${WRITTEN_TIME}`)
  return time
}

/** Sluice prints all times in UTC, so that is the zone of one without any. A time of day is today's. */
export function readTime(written: string, now = Date.now()): number | undefined {
  const text = written.trim().replace(/\s+/g, ' ')
  const ago = text === 'now' ? 0 : durationOrZero.safeParse(withShortUnits(text.replace(/ ago$/i, ''))).data
  if (ago !== undefined) return now - ago
  const iso = text
    .toUpperCase()
    .replace(/ ?(UTC|Z)$/, 'Z')
    .replace(/^(?=\d\d?:)/, `${new Date(now).toISOString().slice(0, 10)} `)
    .replace(/[ T](\d:)/, 'T0$1')
  return parseTime(iso) ?? parseTime(`${iso}Z`) ?? farTime(iso)
}

const withShortUnits = (text: string) =>
  text.replace(/(?<=[\d ])(sec|second|min|minute|hr|hour|day)s?(?![a-z])/g, (unit) => unit[0])

/** A producer that stamps microseconds makes years of more than four digits. */
const farTime = (text: string) =>
  /^[+-]\d{6}-\d\d-\d\d[ T][\d:.]+Z?$/.test(text)
    ? Date.parse(text.replace(' ', 'T').replace(/Z?$/, 'Z')) || undefined
    : undefined
