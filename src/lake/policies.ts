import type { DatasetConfig } from '../config/load.ts'
import type { FailurePolicyBuilder } from '../core/policy.ts'
import { DiscardPolicy, RetryPolicy, SavePolicy } from '../sink/built-in-policies.ts'
import type { PolicyBuilder } from '../sink/options.ts'
import { loadPlugin, withMethods } from './plugins.ts'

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
