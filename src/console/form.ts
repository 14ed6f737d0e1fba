import { nearest } from '../config/problems.ts'
import { ConfigError } from '../core/errors.ts'
import type { WrittenFilter } from '../operations/letters/query.ts'

/** The filter form's boxes, under the names of the `dlq` commands' options, with their labels. */
export const BOXES = {
  dataset: 'Dataset',
  topic: 'Topic',
  partition: 'Partition',
  cause: 'Cause',
  'schema-id': 'Schema id',
  field: 'Field',
  message: 'Message',
  since: 'Since',
  until: 'Until',
  key: 'Key',
  contains: 'Contains',
} as const

export type Box = keyof typeof BOXES

/** The filters of a page, as they were typed. */
export type Form = Partial<Record<Box, string>>

const NAMES = Object.keys(BOXES) as Box[]
/** A space at either end of these may be meant. */
const TEXTS: Box[] = ['message', 'key', 'contains']

export function formOf(parameters: URLSearchParams): Form {
  const form: Form = {}
  for (const name of NAMES) {
    const value = parameters.get(name) ?? ''
    if (value.trim()) form[name] = TEXTS.includes(name) ? value : value.trim()
  }
  return form.cause ? { ...form, cause: form.cause.toUpperCase() } : form
}

/** A misspelt filter in an address would pass for one that every letter meets. */
export function checkParameters(parameters: URLSearchParams): void {
  for (const name of parameters.keys()) {
    const near = name in BOXES || name === 'after' ? undefined : nearest(name, NAMES)
    if (near) throw new ConfigError(`There is no filter "${name}"; did you mean "${near}"?`)
  }
}

export const labelOf = (option: string) => BOXES[option as Box] ?? option

export const optionsOf = (form: Form) => Object.entries(form).flatMap(([name, value]) => [`--${name}`, value])

export const filterOf = ({ dataset: _, 'schema-id': schemaId, ...rest }: Form): WrittenFilter => ({ ...rest, schemaId })
