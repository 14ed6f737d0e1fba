import { distance } from 'fastest-levenshtein'
import type { z } from 'zod'
import { ConfigError } from '../core/errors.ts'

export type KeyPath = readonly PropertyKey[]

/** A message never quotes a value that could be a secret. */
export interface Problem {
  path: KeyPath
  message: string
}

/** As in `datasets[0].batch.maxAge`. */
export function keyName(path: KeyPath): string {
  const parts = path.map((part) =>
    typeof part === 'string' && /^[\w$-]+$/.test(part) ? `.${part}` : `[${JSON.stringify(part)}]`,
  )
  return parts.join('').replace(/^\./, '') || 'the config'
}

export function configError(problems: readonly Problem[]): ConfigError {
  const lines = problems.map(({ path, message }) => `${keyName(path)}: ${message}`)
  return new ConfigError(lines.length === 1 ? lines[0] : [`${lines.length} problems:`, ...lines].join('\n  '))
}

/** The known word that `word` most likely misspells, if any is near. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  const [best] = known
    .map((candidate) => ({ candidate, edits: distance(word.toLowerCase(), candidate.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits)
  return best && best.edits <= Math.max(2, best.candidate.length / 3) ? best.candidate : undefined
}

/** Names the nearest known word, or else all of them. */
export function suggest(word: unknown, known: readonly string[]): string {
  const near = typeof word === 'string' && nearest(word, known)
  return near ? `did you mean "${near}"?` : `expected one of: ${known.join(', ')}`
}

const REQUIRED = 'is required'

const KINDS: Record<string, string> = {
  array: 'a list',
  boolean: 'true or false',
  int: 'a whole number',
  null: 'null',
  number: 'a number',
  object: 'an object',
  record: 'an object',
  string: 'a string',
}

/** Words zod's issues for a person who is editing the file. */
export const plainWords: z.core.$ZodErrorMap = (issue) => {
  if (issue.input === undefined) return REQUIRED
  switch (issue.code) {
    case 'invalid_type':
      if (issue.expected === 'string' && ['number', 'boolean'].includes(typeof issue.input))
        return 'must be a string; put it in quotes'
      return `must be ${KINDS[issue.expected] ?? issue.expected}`
    case 'invalid_value':
      return `is not a known value; ${suggest(issue.input, issue.values.map(String))}`
    case 'too_small':
      return issue.origin === 'number' ? `must be at least ${issue.minimum}` : 'must not be empty'
    case 'too_big':
      return `must be at most ${issue.maximum}`
    case 'invalid_key':
      return issue.issues[0].message
    case 'invalid_union': {
      if (!Array.isArray(issue.options)) return undefined
      const key = `${issue.discriminator}`
      return `is not a known ${key}; ${suggest((issue.input as Record<string, unknown>)[key], issue.options)}`
    }
  }
}

export function problemsOf(issues: readonly z.core.$ZodIssue[], base: KeyPath = []): Problem[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path]
    if (issue.code === 'unrecognized_keys') {
      // `section` writes one line for each key.
      const messages = issue.message.split('\n')
      return issue.keys.map((key, index) => ({ path: [...path, key], message: messages[index] }))
    }
    if (issue.code !== 'invalid_union' || issue.errors.length === 0) return [{ path, message: issue.message }]
    const meant = issue.errors.find((branch) => !branch.some(showsAnotherFormWasMeant))
    if (meant) return problemsOf(meant, path)
    const forms = issue.errors.flat().flatMap((each) => (each.code === 'invalid_type' ? [KINDS[each.expected]] : []))
    return [{ path, message: `must be ${[...new Set(forms)].join(' or ')}` }]
  })
}

function showsAnotherFormWasMeant(issue: z.core.$ZodIssue): boolean {
  return (
    issue.code === 'invalid_type' &&
    (issue.path.length === 0 || (issue.path[0] === 'module' && issue.message === REQUIRED))
  )
}
