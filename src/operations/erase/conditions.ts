import { ConfigError } from '../../core/errors.ts'
import { jsonOf } from '../../core/json.ts'

/** A field's path, written as in field rules, and its value as text. */
export interface Condition {
  field: string
  value: string
}

/**
 * Reads `FIELD=VALUE`. Spaces around either do not count, and a value in double quotes is a JSON string.
 * @param place names it in an error, which must not quote the value
 */
export function parseCondition(text: string, place: string): Condition {
  const at = text.indexOf('=')
  const [field, written] = [text.slice(0, at).trim(), text.slice(at + 1).trim()]
  if (at < 0 || field === '') throw new ConfigError(`${place}: must be FIELD=VALUE, as in email=ann@example.com`)
  const value = written.startsWith('"') ? jsonOf(written) : written
  if (typeof value !== 'string') throw new ConfigError(`${place}: a value that starts with " must be one JSON string`)
  // As from a script's unset variable.
  if (value === '') throw new ConfigError(`${place}: the value is empty`)
  return { field, value }
}

/** One on each line. Blank lines, and those that start with `#`, are passed over. */
export function parseConditions(text: string, file: string): Condition[] {
  const conditions = text
    .split(/\r\n|[\r\n]/)
    .flatMap((line, index) => (/^\s*(#|$)/.test(line) ? [] : parseCondition(line, `${file}, line ${index + 1}`)))
  if (conditions.length === 0) throw new ConfigError(`${file}: holds no FIELD=VALUE`)
  return conditions
}
