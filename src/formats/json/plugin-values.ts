import { isInteger, isSafeNumber, LosslessNumber } from 'lossless-json'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { LIMITS } from '../../engine/limits.ts'

const MOST_BIGINT_DIGITS = 1000

/** A number where that loses no digit; else a bigint, or an object that keeps the text. */
export function plainNumber(text: string): number | bigint | LosslessNumber {
  if (!isInteger(text)) return isSafeNumber(text) ? Number(text) : new LosslessNumber(text)
  if (Number.isSafeInteger(Number(text))) return Number(text)
  return text.length > MOST_BIGINT_DIGITS ? new LosslessNumber(text) : BigInt(text)
}

/** A plugin's value as JSON can hold it. What `stringify` would change or leave out in silence is refused. */
export function plainValue(value: unknown, path = '', depth = 0): unknown {
  const unfit = (what: string) =>
    new NonRecoverableEventError('SCHEMA_MISMATCH', `the value has ${what}, which JSON cannot hold`, {
      path: path || undefined,
    })
  if (depth > LIMITS.valueDepth) throw new NonRecoverableEventError('LIMIT_EXCEEDED', 'the value nests too deep')
  if (typeof value === 'number' && !Number.isFinite(value)) throw unfit('a number that is not finite')
  // Their usual texts are those of integers, and stand for other values.
  if (typeof value === 'number' && (Math.abs(value) > Number.MAX_SAFE_INTEGER || Object.is(value, -0)))
    return new LosslessNumber(value === 0 ? '-0.0' : value.toExponential())
  if (typeof value === 'function' || typeof value === 'symbol') throw unfit(`a ${typeof value}`)
  if (typeof value !== 'object' || value === null || value instanceof LosslessNumber) return value
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64')
  if (value instanceof Date && Number.isNaN(value.getTime())) throw unfit('an invalid date')
  if ('toJSON' in value && typeof value.toJSON === 'function') return plainValue(value.toJSON(), path, depth + 1)
  if (Array.isArray(value) || value instanceof Set)
    return Array.from(value, (item) => plainValue(item, `${path}[]`, depth + 1))
  const members = value instanceof Map ? [...value] : Object.entries(value)
  return Object.fromEntries(
    members.map(([key, item]) => [key, plainValue(item, path ? `${path}.${key}` : key, depth + 1)]),
  )
}
