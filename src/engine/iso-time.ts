/** A time as it was written. */
export interface IsoTime {
  /** Whole seconds since 1970 on the writer's clock. */
  seconds: number
  /** The digits after the point. */
  fraction: string
  /** The seconds by which that clock is ahead of UTC, if the text says. */
  offset: number | undefined
}

/** No time is written with more. */
export const MOST_TIME_BYTES = 64

const ISO_TIME =
  /^(\d{4}|[+-]\d{4,6})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:(Z)| ?([+-])(\d\d)(?::?([0-5]\d)(?::([0-5]\d))?)?)?(?:\[[\w/+:-]+\])?)?$/i

/** Reads ISO 8601 as Java and SQL databases write it. `Date.parse` guesses at other text, and uses the host's zone. */
export function parseIsoTime(text: string): IsoTime | undefined {
  const match = ISO_TIME.exec(text)
  if (!match) return undefined
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction = '', utc, sign, ...ahead] = match
  const date = new Date(0)
  date.setUTCFullYear(Number(year), Number(month) - 1, Number(day))
  // A day that the month lacks has rolled over.
  if (date.getUTCMonth() !== Number(month) - 1 || Number(hour) > 23 || Number(minute) > 59 || Number(second) > 59)
    return undefined
  const [hours, minutes = 0, seconds = 0] = ahead
  if (Number(hours) > 23) return undefined
  const offset = sign ? (sign === '-' ? -1 : 1) * secondsOf(hours, minutes, seconds) : utc ? 0 : undefined
  return { seconds: date.getTime() / 1000 + secondsOf(hour, minute, second), fraction, offset }
}

const secondsOf = (hours: string | 0, minutes: string | 0, seconds: string | 0) =>
  Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)
