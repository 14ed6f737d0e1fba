import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { printParseErrorCode, visit } from 'jsonc-parser'
import { ConfigError, messageOf } from '../core/errors.ts'
import { configError, type KeyPath, keyName, type Problem, plainWords, problemsOf } from './problems.ts'
import { routingProblems } from './routing.ts'
import { type Config, configSchema, type DatasetConfig } from './schema/config.ts'
import { isObject } from './schema/values.ts'

export type { Config, DatasetConfig }

/** Groups of independent settings, which a dataset overrides one by one. Any other key it replaces whole. */
const MERGED_KEYS = ['batch', 'deadLetters', 'maintenance', 'retry', 'schemaOverrides']

export async function loadConfig(file: string, env: Environment = process.env): Promise<Config> {
  const text = await readTextFile(file)
  try {
    return parseConfig(parseStrictJson(text), dirname(resolve(file)), env)
  } catch (error) {
    throw error instanceof ConfigError ? new ConfigError(`${file}: ${error.message}`) : error
  }
}

/** Takes parsed JSON. Throws a `ConfigError` that lists every problem. */
export function parseConfig(json: unknown, baseDir: string, env: Environment = process.env): Config {
  const { filled, problems: unset } = fillVariables(json, env)
  if (!isObject(filled)) throw configError([{ path: [], message: 'must be an object' }])
  const datasets = Array.isArray(filled.datasets) && filled.datasets.map((own) => withDefaults(own, filled.defaults))
  const result = configSchema(baseDir).safeParse(datasets ? { ...filled, datasets } : filled, { error: plainWords })
  const found = [...problemsOf(result.error?.issues ?? []), ...routingProblems(datasets || [], 'kafka' in filled)]
  const problems = withoutEchoes(unset, found)
  if (!result.success || problems.length > 0) throw configError(problems)
  const { $schema, defaults, ...config } = result.data
  return config
}

export function requireSection<Key extends keyof Config>(config: Config, key: Key): NonNullable<Config[Key]> {
  const section = config[key]
  if (section === undefined) throw new ConfigError(`${key}: this command needs that section in the config`)
  return section
}

function withDefaults(dataset: unknown, defaults: unknown): unknown {
  if (!isObject(dataset) || !isObject(defaults)) return dataset
  const merged = { ...defaults, ...dataset }
  for (const key of MERGED_KEYS) {
    if (isObject(defaults[key]) && isObject(dataset[key])) merged[key] = { ...defaults[key], ...dataset[key] }
  }
  return merged
}

/** Each problem is told once: not again for a value whose variable is unset, nor for each dataset that inherits it. */
function withoutEchoes(unset: Problem[], found: Problem[]): Problem[] {
  const isEcho = ({ path, message }: Problem) => {
    const inherited = path[0] === 'datasets' && keyName(['defaults', ...path.slice(2)])
    return (
      unset.some((other) => [keyName(path), inherited].includes(keyName(other.path))) ||
      found.some((other) => keyName(other.path) === inherited && other.message === message)
    )
  }
  return [...unset, ...found.filter((problem) => !isEcho(problem))]
}

const DEEPEST = 64

/** Unlike `JSON.parse` alone, this gives line and column, refuses a repeated key and never quotes the text. */
function parseStrictJson(text: string): unknown {
  const open: Set<string>[] = []
  const problems: string[] = []
  const note = (line: number, column: number, problem: string) =>
    problems.push(`line ${line + 1}, column ${column + 1}: ${problem}`)
  const refusal = () => new ConfigError(problems.join('\n  '))
  const enter = (_offset: number, _length: number, line: number, column: number) => {
    if (open.push(new Set()) <= DEEPEST) return
    note(line, column, `nested more than ${DEEPEST} deep`)
    throw refusal()
  }
  visit(
    text,
    {
      onObjectBegin: enter,
      onArrayBegin: enter,
      onObjectEnd: () => open.pop(),
      onArrayEnd: () => open.pop(),
      onObjectProperty(key, _offset, _length, line, column, path) {
        const seen = open[open.length - 1]
        if (seen.has(key)) note(line, column, `${keyName([...path(), key])} is given twice`)
        seen.add(key)
      },
      onError(code, offset, _length, line, column) {
        note(line, column, `not valid JSON (${syntaxProblem(printParseErrorCode(code), text, offset)})`)
        // What follows a syntax error is only its echo.
        throw refusal()
      },
    },
    { disallowComments: true },
  )
  if (problems.length > 0) throw refusal()
  return JSON.parse(text)
}

function syntaxProblem(name: string, text: string, offset: number): string {
  if (text.trim() === '') return 'the file is empty'
  if (name === 'InvalidCommentToken') return 'it may hold no comments'
  if (/[\]}]/.test(text.charAt(offset)) && text.slice(0, offset).trimEnd().endsWith(','))
    return 'remove the comma before this bracket'
  return name.replace(/\B[A-Z]/g, ' $&').toLowerCase()
}

export type Environment = Readonly<Record<string, string | undefined>>

/** Fills each `${NAME}` in the strings of `json`, once. `$${` stands for a literal `${`. */
function fillVariables(json: unknown, env: Environment): { filled: unknown; problems: Problem[] } {
  const problems: Problem[] = []
  const fillText = (text: string, path: KeyPath) =>
    text.replace(/\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g, (match, name?: string) => {
      if (match === '$${') return '${'
      const value = name && env[name]
      if (typeof value === 'string') return value
      const message = name
        ? `the environment variable ${name} is not set`
        : `a variable is written \${NAME}, and a literal "\${" is written "$\${"`
      problems.push({ path, message })
      return match
    })
  const fill = (value: unknown, path: KeyPath): unknown => {
    if (typeof value === 'string') return fillText(value, path)
    if (Array.isArray(value)) return value.map((item, index) => fill(item, [...path, index]))
    if (!isObject(value)) return value
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, fill(item, [...path, key])]))
  }
  return { filled: fill(json, []), problems }
}

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text (UTF-16, perhaps); save it as UTF-8',
}

/** Reads a file that a person wrote, without its byte order mark. `key` is the config key or option that names it. */
export async function readTextFile(file: string, key?: string): Promise<string> {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file))
  } catch (error) {
    const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)
    throw new ConfigError(`${key ? `${key}: ` : ''}cannot read ${file}: ${reason}`, { cause: error })
  }
}
