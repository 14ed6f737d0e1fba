import { existsSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import type { PluginSpec } from '../config/schema/values.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { PluginContext } from '../core/policy.ts'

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

export async function buildPlugin(spec: PluginSpec, context: { log: Log }, key: string): Promise<unknown> {
  const builder = await loadPlugin<(context: object) => unknown>(spec, key)
  try {
    return await inTime(builder({ ...context, options: spec.options }))
  } catch (error) {
    throw new ConfigError(`${key}: ${spec.module} failed to build: ${messageOf(error)}`, { cause: error })
  }
}
