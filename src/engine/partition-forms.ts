import { daysOf, partsOfDate } from './hidden-partitions.ts'
import type { PartitionSpec } from './partition-parts.ts'
import type { Bound } from './stats.ts'
import { type ColumnType, decimalOf, type ScalarType } from './types.ts'

/** What Sluice derives for a partition, so that a column which another writer made can be held against it. */
interface PartitionForm {
  /** For messages. */
  what: string
  /** The types besides string whose columns hold every such value. */
  types: ColumnType[]
  /** Whether a value that the table has is of this form. Without it, any is. */
  matches?(value: string): boolean
  /** For whole numbers: how many digits they are padded to in a string column whose values do not tell. */
  digits?: number
}

const INTEGERS: [ScalarType, greatest: number][] = [
  ['byte', 2 ** 7 - 1],
  ['short', 2 ** 15 - 1],
  ['integer', 2 ** 31 - 1],
  ['long', 2 ** 63],
]
const GREATEST = { year: 9999, month: 12, day: 31, hour: 23, minute: 59 }

const like = (pattern: RegExp) => (value: string) => pattern.test(value)

const DATES: PartitionForm = { what: 'dates as YYYY-MM-DD', types: ['date'], matches: like(/^\d{4}-\d\d-\d\d$/) }

const numbers = (what: string, greatest: number, digits: number): PartitionForm => ({
  what,
  types: INTEGERS.filter(([, most]) => most >= greatest).map(([type]) => type),
  matches: (value) => /^-?\d+$/.test(value) && Number(value) <= greatest,
  digits,
})

/** Undefined for a copy of a source whose type is not known yet. */
export function partitionForm(spec: PartitionSpec, source: ScalarType | undefined): PartitionForm | undefined {
  if (spec.type === 'identity') return source && copyForm(source)
  if (spec.type === 'hash') return numbers(`buckets below ${spec.buckets}`, spec.buckets - 1, 1)
  if (spec.type === 'date') return DATES
  const greatest = GREATEST[spec.type]
  return numbers(`${spec.type}s as numbers up to ${greatest}`, greatest, String(greatest).length)
}

function copyForm(source: ScalarType): PartitionForm {
  const what = `${source} values`
  const greatest = INTEGERS.find(([type]) => type === source)?.[1]
  if (greatest) return numbers(what, greatest, 1)
  if (source === 'date') return DATES
  if (source === 'string') return { what, types: [] }
  if (source === 'binary') return { what: 'bytes as hex text', types: [], matches: like(/^([\da-f]{2})+$/) }
  const types = [source]
  if (source === 'boolean') return { what, types, matches: like(/^(true|false)$/) }
  if (source === 'float' || source === 'double')
    return { what, types, matches: (value) => String(Number(value)) === value }
  const scale = decimalOf(source)?.scale
  if (scale !== undefined) return { what, types, matches: like(scale ? RegExp(`^-?\\d+\\.\\d{${scale}}$`) : /^-?\d+$/) }
  return { what: 'times in ISO form with microseconds', types, matches: like(/^[\d-]{10}T[\d:]{8}\.\d{6}Z?$/) }
}

/** A partition value as a column holds it, for the types that Sluice gives partition columns. */
export function storedValue(type: ScalarType, text: string | null): Bound | null {
  if (text === null) return null
  if (type === 'string') return Buffer.from(text)
  if (type === 'boolean') return text === 'true'
  if (type === 'date') return daysOf(...partsOfDate(text))
  return type === 'long' ? BigInt(text) : Number(text)
}

/** How many digits these whole numbers are padded to, if they tell. */
export function digitsOf(values: string[], usual: number): number | undefined {
  const withZero = values.find((value) => /^-?0\d/.test(value))
  return withZero?.length ?? (values.some((value) => value.length < usual) ? 1 : undefined)
}

export const padded = (number: string, digits: number) =>
  number.startsWith('-') ? `-${number.slice(1).padStart(digits - 1, '0')}` : number.padStart(digits, '0')
