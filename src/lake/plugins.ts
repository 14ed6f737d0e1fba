import { existsSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import type { Config, DatasetConfig } from '../config/load.ts'
import type { RetryConfig } from '../config/schema/retry.ts'
import type { PluginSpec } from '../config/schema/values.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { PluginContext } from '../core/policy.ts'
import {
  type BackoffPolicy,
  exponentialBackoff,
  noBackoff,
  periodicBackoff,
  type RetryLevel,
  type RetryRule,
} from '../core/retry.ts'

const REMEDIES: Record<string, string> = {
  ERR_UNKNOWN_FILE_EXTENSION: '; give JavaScript in a file that ends in .mjs, .cjs or .js',
  ERR_MODULE_NOT_FOUND: "; a module imports from its own folder and node_modules, not from Sluice's",
}

/** How long a plugin may take to load, and again to be built. */
const START_LIMIT = 30_000

/** Nothing starts before the plugins are built, so one that never answers must not be waited for. */
function inTime<T>(work: T | Promise<T>): Promise<T> {
  let end = () => {}
  const never = new Promise<never>((_, reject) => {
    const giveUp = (why: string) => reject(new Error(`its promise ${why}`))
    const timer = setTimeout(giveUp, START_LIMIT, `has not settled after ${START_LIMIT / 1000} s`).unref()
    // With nothing left to run, Node would exit with status 13 and no word.
    const idle = () => giveUp('can never settle')
    process.once('beforeExit', idle)
    end = () => {
      clearTimeout(timer)
      process.off('beforeExit', idle)
    }
  })
  return Promise.race([work, never]).finally(end)
}

/** The default export of a user's module. Each `version` of a file is loaded anew. */
export async function importDefault(file: string, key: string, version?: string): Promise<unknown> {
  const loaded = await inTime(import(pathToFileURL(file).href + (version ? `?${version}` : ''))).catch((error) => {
    const reason = messageOf(error) + (REMEDIES[error?.code] ?? '')
    throw new ConfigError(`${key}: cannot load ${file}: ${reason}`, { cause: error })
  })
  // Where TypeScript compiles `export default` to CommonJS, Node finds it one level down.
  return loaded.default?.__esModule ? loaded.default.default : loaded.default
}

/** Returns the module's default export. `key` is where the config names it. */
export async function loadPlugin<Builder = (context: PluginContext) => unknown>(
  { module }: Pick<PluginSpec, 'module'>,
  key: string,
): Promise<Builder> {
  if (!existsSync(module)) throw new ConfigError(`${key}: there is no module at ${module}`)
  const builder = await importDefault(module, key)
  if (typeof builder === 'function') return builder as Builder
  throw new ConfigError(`${key}: the default export of ${module} must be a function that builds the plugin`)
}

/** Returns what a plugin has built, if that has these methods. */
export function withMethods<Built>(built: Built, methods: (keyof Built & string)[], key: string): Built {
  const missing = methods.filter((method) => typeof built?.[method] !== 'function')
  if (missing.length === 0) return built
  throw new ConfigError(
    `${key}: the plugin must build an object that has ${missing.map((name) => `${name}()`).join(', ')}`,
  )
}

/** `key` is where the config holds this level, as in `datasets[0].retry`. */
export async function loadRetryLevel(
  config: RetryConfig | undefined,
  context: Omit<PluginContext, 'options'>,
  key = 'retry',
): Promise<RetryLevel> {
  if (!config) return {}
  const rules = config.rules.map((rule, index) => loadRule(rule, context, `${key}.rules[${index}]`))
  const [backoff, ...loaded] = await Promise.all([loadBackoff(config.backoff, context, `${key}.backoff`), ...rules])
  return { backoff, rules: loaded }
}

/** The levels that a dataset's topics and tasks start from, and the one that its tasks add. */
export async function loadDatasetRetry(config: Config, dataset: DatasetConfig, log: Log) {
  const key = `datasets[${config.datasets.indexOf(dataset)}]`
  const context = { dataset: dataset.name, log }
  const { retry, maintenance } = dataset
  return {
    levels: [await loadRetryLevel(config.retry, context), await loadRetryLevel(retry, context, `${key}.retry`)],
    taskLevel: await loadRetryLevel(maintenance ? maintenance.retry : undefined, context, `${key}.maintenance.retry`),
  }
}

type Context = Omit<PluginContext, 'options'>

async function loadBackoff(config: RetryConfig['backoff'], context: Context, key: string) {
  switch (config?.type) {
    case undefined:
      return undefined
    case 'exponential':
      return exponentialBackoff(config)
    case 'periodic':
      return periodicBackoff(config)
    case 'none':
      return noBackoff
    case 'plugin': {
      const plugin = withMethods((await buildPlugin(config, context, key)) as BackoffPolicy, ['delay'], key)
      const delay = blaming(config, key, (failures: number) => {
        const wait = plugin.delay(failures)
        if (wait === null || (typeof wait === 'number' && wait >= 0)) return wait
        throw new Error('delay must return milliseconds or null')
      })
      return { delay }
    }
  }
}

async function loadRule(config: RetryConfig['rules'][number], context: Context, key: string): Promise<RetryRule> {
  if (config.type === 'limit') {
    return ({ code, message, attempts }) =>
      attempts < config.attempts ||
      config.code?.some((each) => each === code) === false ||
      config.message?.test(message) === false
  }
  const rule = await buildPlugin(config, context, key)
  if (typeof rule === 'function') return blaming(config, key, rule as RetryRule)
  throw new ConfigError(`${key}: ${config.module} must build a function that takes a failure and returns a boolean`)
}

function blaming<Input, Output>({ module }: PluginSpec, key: string, call: (input: Input) => Output) {
  return (input: Input) => {
    try {
      return call(input)
    } catch (error) {
      throw new Error(`${key}: ${module} failed: ${messageOf(error)}`, { cause: error })
    }
  }
}

export async function buildPlugin(spec: PluginSpec, context: Pick<Context, 'log'>, key: string): Promise<unknown> {
  const builder = await loadPlugin<(context: object) => unknown>(spec, key)
  try {
    return await inTime(builder({ ...context, options: spec.options }))
  } catch (error) {
    throw new ConfigError(`${key}: ${spec.module} failed to build: ${messageOf(error)}`, { cause: error })
  }
}
