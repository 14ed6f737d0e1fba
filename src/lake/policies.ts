import { type Config, type DatasetConfig, datasetKey } from '../config/load.ts'
import type { RetryConfig } from '../config/schema/retry.ts'
import type { PluginSpec } from '../config/schema/values.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { FailurePolicyBuilder, PluginContext } from '../core/policy.ts'
import {
  type BackoffPolicy,
  exponentialBackoff,
  noBackoff,
  periodicBackoff,
  type RetryLevel,
  type RetryRule,
  retryPlan,
} from '../core/retry.ts'
import { DiscardPolicy, RetryPolicy, SavePolicy } from '../sink/built-in-policies.ts'
import type { PolicyBuilder } from '../sink/options.ts'
import { buildPlugin, loadPlugin, withMethods } from './plugins.ts'

type Context = Omit<PluginContext, 'options'>

/** Loads a plugin's module now, so that a missing one fails at start. `key` is where the config names the policy. */
export async function loadPolicy(config: DatasetConfig['failurePolicy'], key: string): Promise<PolicyBuilder> {
  switch (config.type) {
    case 'save':
      return (context) => new SavePolicy(context)
    case 'discard':
      return () => new DiscardPolicy()
    case 'retry': {
      const fallback = config.then && (await loadPolicy(config.then, `${key}.then`))
      return async (context) =>
        new RetryPolicy(context, { attempts: config.attempts, fallback: await fallback?.(context) })
    }
    case 'plugin': {
      const build = await loadPlugin<FailurePolicyBuilder>(config, key)
      return async (context) =>
        withMethods(await build({ ...context, options: config.options }), ['handle', 'sync', 'close'], key)
    }
  }
}

/** `key` is where the config holds this level, as in `datasets[0].retry`. */
export async function loadRetryLevel(
  config: RetryConfig | undefined,
  context: Context,
  key = 'retry',
): Promise<RetryLevel> {
  if (!config) return {}
  const rules = config.rules.map((rule, index) => loadRule(rule, context, `${key}.rules[${index}]`))
  const [backoff, ...loaded] = await Promise.all([loadBackoff(config.backoff, context, `${key}.backoff`), ...rules])
  return { backoff, rules: loaded }
}

/** How a dataset's work is tried again: that on a topic, and its tasks. Each adds a level to the config's and the dataset's. */
export async function loadRetries(config: Config, dataset: DatasetConfig, log: Log) {
  const key = datasetKey(config, dataset)
  const load = (level: RetryConfig | undefined, at: string) => loadRetryLevel(level, { dataset: dataset.name, log }, at)
  const { retry, maintenance, topics } = dataset
  const levels = [await load(config.retry, 'retry'), await load(retry, `${key}.retry`)]
  const taskLevel = await load(maintenance ? maintenance.retry : undefined, `${key}.maintenance.retry`)
  async function forTopics() {
    const byTopic = new Map<string | undefined, RetryLevel>()
    for (const [at, { name, retry }] of topics.entries())
      byTopic.set(name, await load(retry, `${key}.topics[${at}].retry`))
    return (topic?: string) => retryPlan([...levels, byTopic.get(topic) ?? {}])
  }
  return { forTasks: retryPlan([...levels, taskLevel]), forTopics }
}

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
