import { resolve } from 'node:path'
import type { z } from 'zod'
import { messageOf } from '../core/errors.ts'
import { isObject } from '../core/json.ts'
import { readTextFileSync } from '../core/text-file.ts'
import { type KeyPath, keyName, type Problem } from './problems.ts'

export type Environment = Readonly<Record<string, string | undefined>>

/** A default or a path may hold braces, as those of {topic} or of another variable. */
const INNER = String.raw`(?:[^{}]|\{[^{}]*\})*`
const VARIABLE = new RegExp(String.raw`\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-(${INNER}))?\}|file:(${INNER})\})?`, 'g')
const FORMS = `a variable is written \${NAME}, \${NAME:-default} or \${file:PATH}, and a literal "\${" is written "$\${"`

export interface Filled {
  json: unknown
  /** The names of the keys whose values held a variable. */
  keys: Set<string>
  problems: Problem[]
}

/** Fills the variables in the strings of `json`. What they bring is text, and is not searched for more. */
export function fillVariables(json: unknown, baseDir: string, env: Environment): Filled {
  const keys = new Set<string>()
  const problems: Problem[] = []
  const fill = (text: string, path: KeyPath): string =>
    text.replace(VARIABLE, (match, name?: string, fallback?: string, file?: string) => {
      if (match === '$${') return '${'
      keys.add(keyName(path))
      const refuse = (message: string) => {
        problems.push({ path, message })
        return match
      }
      if (name) {
        const value = Object.hasOwn(env, name) ? env[name] : undefined
        if (fallback !== undefined) return value || fill(fallback, path)
        return value ?? refuse(`the environment variable ${name} is not set`)
      }
      if (!file) return refuse(FORMS)
      const known = problems.length
      const filled = fill(file, path)
      if (problems.length > known) return match
      try {
        // Editors and `echo` end a file with a line break, which is no part of a secret.
        return readTextFileSync(resolve(baseDir, filled)).replace(/[\r\n]+$/, '')
      } catch (error) {
        return refuse(messageOf(error))
      }
    })
  return { json: mapStrings(json, fill), keys, problems }
}

/**
 * Turns a variable's text into a number or a boolean where the issues say that its key wants one. The text's looks
 * cannot decide that, as a password may be all digits.
 */
export function withScalars({ json, keys }: Filled, issues: readonly z.core.$ZodIssue[]): unknown {
  const wanted = new Set(keysWantingScalars(issues))
  return mapStrings(json, (text, path) => {
    const key = keyName(path)
    if (!keys.has(key) || !wanted.has(key)) return text
    return /^\s*(true|false|-?(0|[1-9]\d*)(\.\d+)?)\s*$/.test(text) ? JSON.parse(text.trim()) : text
  })
}

function keysWantingScalars(issues: readonly z.core.$ZodIssue[], base: KeyPath = []): string[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path]
    if (issue.code === 'invalid_union') return keysWantingScalars(issue.errors.flat(), path)
    return issue.code === 'invalid_type' && ['number', 'int', 'boolean'].includes(issue.expected) ? [keyName(path)] : []
  })
}

function mapStrings(value: unknown, change: (text: string, path: KeyPath) => unknown, path: KeyPath = []): unknown {
  if (typeof value === 'string') return change(value, path)
  if (Array.isArray(value)) return value.map((item, index) => mapStrings(item, change, [...path, index]))
  if (!isObject(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, change, [...path, key])]))
}
