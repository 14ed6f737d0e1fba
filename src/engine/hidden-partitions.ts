import { DAY } from '../core/clock.ts'
import type { Field } from './types.ts'

// Iceberg derives some partitions from a column by itself, and stores no column for them. Sluice still knows each as a
// partition column, whose note says where its values come from.

export const HIDDEN = 'sluice.hiddenPartition'

export type HiddenPart = 'year' | 'month' | 'day' | 'date' | 'hour' | `bucket[${number}]`

export interface Hidden {
  /** Column names from the top level down. */
  source: string[]
  part: HiddenPart
}

export const isHidden = ({ metadata }: Field) => HIDDEN in metadata
export const hiddenNote = ({ source, part }: Hidden) => JSON.stringify({ source, part })

/** Undefined for a column that is stored, and for a partition that another engine has defined. */
export const hiddenOf = ({ metadata }: Field): Hidden | undefined =>
  metadata[HIDDEN] ? JSON.parse(String(metadata[HIDDEN])) : undefined

/** The calendar repeats itself every 400 years, which gives the dates that a `Date` cannot hold. */
const CYCLE = 146_097 * DAY

/** In UTC, for any time that a column can hold. Months and days count from 1. */
export function calendarOf(millis: number) {
  const cycles = Math.floor(millis / CYCLE)
  const time = new Date(millis - cycles * CYCLE)
  const year = time.getUTCFullYear() + 400 * cycles
  const date = `${year < 0 ? '-' : ''}${String(Math.abs(year)).padStart(4, '0')}${time.toISOString().slice(4, 10)}`
  return { year, month: time.getUTCMonth() + 1, day: time.getUTCDate(), date, hour: time.getUTCHours() }
}

/** Days since 1970. */
export function daysOf(year: number, month: number, day: number): number {
  const cycles = Math.floor(year / 400) - 5
  return (Date.UTC(year - 400 * cycles, month - 1, day) + cycles * CYCLE) / DAY
}

/** Year, month and day. */
export const partsOfDate = (date: string) => date.split(/(?<=\d)-/).map(Number) as [number, number, number]
