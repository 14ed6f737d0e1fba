import { DAY } from '../../core/clock.ts'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { TIME_TYPES, type TimeName } from '../../engine/meanings.ts'

const GREGORIAN_FROM = Date.UTC(1582, 9, 15) / DAY
/** Before this day, Spark's two calendars also disagree about the offsets of time zones. */
const ZONES_AGREE_FROM = Date.UTC(1900, 0, 1) / DAY
/** The first of March of the Julian year 0. From March on, a year ends with its leap day. */
const JULIAN_ORIGIN = -719_470
const UTC = /^(Z|(Etc\/)?(UTC|UCT|GMT|Universal|Zulu)|(UTC|GMT|UT)?[+-]00(:?00)?)$/

/** What to add to a day for the Gregorian day that has the same date. */
function correction(day: number): number {
  if (day >= GREGORIAN_FROM) return 0
  const year = Math.floor((4 * (day - JULIAN_ORIGIN) + 3) / 1461)
  return 2 - Math.floor(year / 100) + Math.floor(year / 400)
}

export interface JulianTime {
  name: TimeName
  zone: string
}

/** Corrects dates or timestamps whose old days are Julian. */
export function toGregorian({ name, zone }: JulianTime, path: string): (value: bigint) => bigint {
  const perDay = name === 'date' ? 1 : 86_400 * 10 ** TIME_TYPES[name].digits
  const isExact = name === 'date' || UTC.test(zone)
  const modernFrom = (isExact ? GREGORIAN_FROM : ZONES_AGREE_FROM) * perDay
  const unit = BigInt(perDay)
  return (value) => {
    if (value >= modernFrom) return value
    if (!isExact) {
      const message = `${name} is before 1900 and in Spark's legacy calendar (org.apache.spark.legacyDateTime), which converts exactly only from UTC`
      throw new NonRecoverableEventError('SCHEMA_MISMATCH', message, { kind: 'type-mismatch', path })
    }
    const day = (value - unit + 1n) / unit
    return value + BigInt(correction(Number(day))) * unit
  }
}
