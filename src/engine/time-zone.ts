import { DAY, LAST_DATE } from '../core/clock.ts'

/** Turns milliseconds since 1970 into the same count on a zone's wall clock. */
export function wallClock(timeZone: string): (millis: number) => number {
  if (timeZone === 'UTC') return (millis) => millis
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset' })
  const offsetAt = (millis: number) => {
    const [, sign, hours, minutes, seconds = 0] =
      /GMT([+\-\u2212])(\d+):(\d+)(?::(\d+))?/.exec(format.format(millis)) ?? []
    return sign ? (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) : 0
  }

  // Asking costs microseconds, so each day is asked once: its offsets, and the moment between them if they differ.
  const days = new Map<number, { before: number; change: number; after: number }>()
  const learn = (day: number) => {
    let from = day * DAY
    let change = from + DAY
    const before = offsetAt(from)
    const after = offsetAt(change)
    while (before !== after && change - from > 1) {
      const middle = Math.floor((from + change) / 2)
      if (offsetAt(middle) === before) from = middle
      else change = middle
    }
    if (days.size >= 100_000) days.clear()
    days.set(day, { before, change, after })
    return { before, change, after }
  }

  return (millis) => {
    if (Math.abs(millis) > LAST_DATE - DAY) return millis
    const day = Math.floor(millis / DAY)
    const { before, change, after } = days.get(day) ?? learn(day)
    return millis + (millis < change ? before : after)
  }
}
