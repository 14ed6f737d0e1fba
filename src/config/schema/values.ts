import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { z } from 'zod'
import { ConfigError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { bucketUrl, parseBucketUrl, STORE_URLS } from '../../store/urls.ts'
import { nearest, suggest } from '../problems.ts'

/** An object that refuses unknown keys, with one line of message for each. */
export function section<Shape extends z.ZodRawShape>(shape: Shape) {
  const known = Object.keys(shape)
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => `unknown key; ${suggest(key, known)}`).join('\n')
        : undefined,
  })
}

/** For a check that spans keys. The function notes a problem at one of them. */
export const refuser = (context: z.RefinementCtx) => (key: string, message: string) =>
  context.addIssue({ code: 'custom', path: [key], message })

export const text = z.string().min(1)
export const count = z.int().min(1)

export function oneOrMany<Item extends z.ZodType>(item: Item) {
  return z.union([z.array(item).min(1), item.transform((one) => [one])])
}

/** A string that `read` turns into a value. It returns undefined, or throws, if the string is not `wanted`. */
export function parsed<Value>(wanted: string, read: (text: string) => Value | undefined) {
  const message = `must be ${wanted}`
  return z.string({ error: message }).transform((input, context) => {
    try {
      const value = read(input)
      if (value !== undefined) return value
    } catch {
      // The library's own message may quote the input, which may be a secret.
    }
    context.issues.push({ code: 'custom', message, input })
    return z.NEVER
  })
}

/** Takes one number with its unit, such as `1.5h`. */
function amountOf(input: string, units: Record<string, number>): number {
  const [, amount, unit] = /^(\d+(?:\.\d+)?) *([A-Za-z]+)$/.exec(input.trim()) ?? []
  return Number(amount) * units[unit]
}

function quantity(units: Record<string, number>, least: number, examples: string, split = (input: string) => [input]) {
  return parsed(`${examples} (units: ${Object.keys(units).join(', ')})`, (input) => {
    const value = Math.round(sumOf(split(input), (term) => amountOf(term, units)))
    return Number.isSafeInteger(value) && value >= least ? value : undefined
  })
}

const MILLISECONDS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }
const BYTES = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, KB: 1e3, MB: 1e6, GB: 1e9 }

/** As in `1h30m`. */
const termsOf = (input: string) => input.split(/(?<=[A-Za-z]) *(?=\d)/)

export const duration = quantity(MILLISECONDS, 1, 'a duration above zero, such as "500ms" or "30s"', termsOf)
export const durationOrZero = quantity(MILLISECONDS, 0, 'a duration, such as "0s" or "30s"', termsOf)
export const size = quantity(BYTES, 1, 'a size above zero, such as "64MiB"')

export const regex = parsed('a regular expression', (source) => new RegExp(source))

// Compiled alone first, so that an unbalanced bracket cannot break out of the anchors.
export const wholeNameRegex = parsed(
  'a regular expression',
  (source) => new RegExp(`^(?:${new RegExp(source).source})$`),
)

const isoTime = z.union([
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
  z.iso.date(),
])
export const ISO_TIME = 'an ISO date, or a time with its zone such as "2026-03-01T10:00:00Z"'

/** A time without a zone is refused, as it would depend on the host. A bare date is midnight UTC. */
export function parseTime(input: string): number | undefined {
  // SQL engines and `date` print a space for the T, and zones such as +01 and +0100.
  const iso = input
    .replace(/^(\d{4}-\d\d-\d\d) /, '$1T')
    .replace(/(T[\d:.]+) ?([+-]\d\d):?(\d\d)?$/, (_, time, hours, minutes = '00') => `${time}${hours}:${minutes}`)
  return isoTime.safeParse(iso).success ? Date.parse(iso) : undefined
}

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

/** A stray space would silently name another file, folder or group. Text of several lines is no path, and is refused later. */
const isUnpadded = (input: string) => input === input.trim() || input.trim().includes('\n')
const PADDED = 'starts or ends with white space; remove it'

export const unpadded = text.refine(isUnpadded, PADDED)

export const path = (baseDir: string) => unpadded.transform((file) => resolve(baseDir, file))

export const endpoint = parsed('an http:// or https:// URL without a user or password', (input) => {
  const { protocol, username, password } = new URL(input)
  return ['http:', 'https:'].includes(protocol) && !username && !password ? input : undefined
})

export function url(wanted: string, protocols: string[]) {
  return parsed(wanted, (input) => (protocols.includes(new URL(input).protocol) ? input : undefined))
}

/** Gives an absolute path or a bucket's URL. */
export function storeUrl(baseDir: string) {
  const location = parsed(`${STORE_URLS}, with no password or token in it`, (input) => {
    if (input.startsWith('file:')) return fileURLToPath(input)
    const place = parseBucketUrl(input)
    if (place) return bucketUrl(place)
    return input === '' || input.includes('://') ? undefined : resolve(baseDir, input)
  })
  const homeHint = `starts with ~, which only a shell expands; write \${HOME} in its place`
  return z
    .string()
    .refine((input) => !input.startsWith('~'), homeHint)
    .refine(isUnpadded, PADDED)
    .pipe(location)
}

export interface PluginSpec {
  type: 'plugin'
  /** An absolute path. */
  module: string
  options: Record<string, unknown>
}

export function plugin(baseDir: string) {
  return section({
    module: path(baseDir).describe('A JavaScript module whose default export builds the plugin.'),
    options: z.record(z.string(), z.unknown()).default({}).describe("Handed to the plugin's builder."),
  }).transform((spec): PluginSpec => ({ type: 'plugin', ...spec }))
}

/** A built-in's name, or else the path of a module. */
export function nameOrModule<const Name extends string>(baseDir: string, names: readonly Name[]) {
  return text.meta({ examples: [...names] }).transform((input, context) => {
    if (names.includes(input as Name)) return { type: input } as { [Each in Name]: { type: Each } }[Name]
    if (!/[./\\]/.test(input)) {
      const meant = nearest(input, names)
      const hint = meant
        ? `did you mean "${meant}"?`
        : `expected one of: ${names.join(', ')}; or a module's path, as in ./mine.mjs`
      context.issues.push({ code: 'custom', message: `is not built in; ${hint}`, input })
    }
    return { type: 'plugin', module: resolve(baseDir, input), options: {} } as PluginSpec
  })
}
