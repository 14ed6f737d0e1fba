import { z } from 'zod'
import { count, parsed, section, text } from './values.ts'

// Delta's VACUUM takes any folder that starts with a partition column's name for data, so none may start with "_".
const COLUMN_NAME = /^[A-Za-z]\w*$/

const source = text.describe('A field path, such as "customer.country", or "_timestamp".')
const name = z.string().regex(COLUMN_NAME, 'must start with a letter and hold only letters, digits and "_"').optional()

const timeZone = parsed('an IANA time zone, such as "UTC" or "Asia/Shanghai"', (zone) => {
  new Intl.DateTimeFormat('en', { timeZone: zone })
  return zone
})

const derivedName = (path: string, suffix: string) => `${path.replace(/\W/g, '_')}_${suffix}`.replace(/^[\d_]+/, '')

const partition = z
  .discriminatedUnion('type', [
    section({
      type: z.enum(['year', 'month', 'day', 'hour', 'minute', 'date']).describe('That part of a time.'),
      source: source.default('_timestamp'),
      name: name.describe("The partition column's name. Default: the type."),
      timeZone: timeZone.prefault('UTC').describe('The zone in which the time is read.'),
    }),
    section({
      type: z.literal('identity').describe("The source's own value."),
      source,
      name: name.describe('The partition column\'s name. Default: the source followed by "_copy".'),
    }),
    section({
      type: z.literal('hash').describe("A bucket chosen by the source's hash."),
      source,
      name: name.describe('The partition column\'s name. Default: the source followed by "_hash".'),
      buckets: count.max(2 ** 31 - 1).describe('The number of buckets.'),
    }),
  ])
  .transform((field) => {
    const suffix = field.type === 'identity' ? 'copy' : field.type
    return { ...field, name: field.name ?? ('timeZone' in field ? field.type : derivedName(field.source, suffix)) }
  })

export const partitionBy = z.array(partition).superRefine((fields, context) => {
  // Delta's column names must differ by more than case.
  const taken = new Map(fields.map((field) => [field.source.split('.')[0].toLowerCase(), 'a source field']))
  fields.forEach((field, index) => {
    const owner = taken.get(field.name.toLowerCase())
    const message = `"${field.name}" is already the name of ${owner}; give this partition column another`
    if (owner) context.addIssue({ code: 'custom', path: [index, 'name'], message })
    else taken.set(field.name.toLowerCase(), `partitionBy[${index}]`)
  })
})
