import { dirname, resolve } from 'node:path'
import { ConfigError } from '../core/errors.ts'
import { isObject } from '../core/json.ts'
import { readTextFile } from '../core/text-file.ts'
import { parseJson } from './json.ts'
import { configError, keyName, type Problem, plainWords, problemsOf } from './problems.ts'
import { routingProblems } from './routing.ts'
import { type Config, configSchema, type DatasetConfig } from './schema/config.ts'
import { type Environment, fillVariables, withScalars } from './variables.ts'

export type { CurrentConfig } from './schema/current.ts'
export type { Config, DatasetConfig }

/** Groups of independent settings, which a dataset overrides one by one. Any other key it replaces whole. */
const MERGED_KEYS = ['batch', 'deadLetters', 'fields', 'maintenance', 'retry', 'schemaOverrides', 'tableProperties']

export const isYaml = (file: string) => /\.ya?ml$/i.test(file)

/** Reads YAML if the file's name says so, and else JSON. */
export async function loadConfig(file: string, env: Environment = process.env): Promise<Config> {
  const text = await readTextFile(file)
  // YAML's library is slow to load.
  const parse = isYaml(file) ? (await import('./yaml.ts')).parseYaml : parseJson
  try {
    return parseConfig(parse(text), dirname(resolve(file)), env)
  } catch (error) {
    throw error instanceof ConfigError ? new ConfigError(`${file}: ${error.message}`) : error
  }
}

/** Takes parsed JSON. Throws a `ConfigError` that lists every problem. */
export function parseConfig(json: unknown, baseDir: string, env: Environment = process.env): Config {
  const filled = fillVariables(json, baseDir, env)
  const schema = configSchema(baseDir)
  let checked = check(filled.json, schema)
  if (checked.error) checked = check(withScalars(filled, checked.error.issues), schema)
  const problems = withoutEchoes(filled.problems, checked.problems)
  if (!checked.data || problems.length > 0) throw configError(problems)
  const { $schema, defaults, ...config } = checked.data
  return config
}

function check(json: unknown, schema: ReturnType<typeof configSchema>) {
  if (!isObject(json)) throw configError([{ path: [], message: 'must be an object' }])
  const datasets = Array.isArray(json.datasets) && json.datasets.map((own) => withDefaults(own, json.defaults))
  const { data, error } = schema.safeParse(datasets ? { ...json, datasets } : json, { error: plainWords })
  const problems = [...problemsOf(error?.issues ?? []), ...routingProblems(datasets || [], 'kafka' in json)]
  return { data, error, problems }
}

export function requireSection<Key extends keyof Config>(config: Config, key: Key): NonNullable<Config[Key]> {
  const section = config[key]
  if (section === undefined) throw new ConfigError(`${key}: this command needs that section in the config`)
  return section
}

/** Where the config has this entry, for messages. */
export const datasetKey = ({ datasets }: Config, dataset: DatasetConfig) => `datasets[${datasets.indexOf(dataset)}]`

/** The tries that a dataset's failure policy gives an event, if it sets a number. */
export const policyAttemptsOf = ({ failurePolicy }: DatasetConfig) =>
  failurePolicy.type === 'retry' ? failurePolicy.attempts : undefined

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
