import { NonRecoverableEventError } from '../core/errors.ts'
import type { EntityParser } from '../core/parser.ts'
import type { FailurePolicy } from '../core/policy.ts'
import { withMethods } from '../lake/plugins.ts'
import type { PolicyBuilder } from '../sink/options.ts'

export type PolicyCall = 'build' | keyof FailurePolicy

/** Stands between the sink and the plugins for one run, and notes what passes. */
export class Recorder {
  readonly calls: PolicyCall[] = []
  readonly errors: unknown[] = []

  /** @param failsAfterSync fails the batch once the policy has done its part, as a refused commit would */
  policy(build: PolicyBuilder, failsAfterSync: boolean): PolicyBuilder {
    return async (context) => {
      const built = await this.watch('build', () => build(context))
      const policy = withMethods(built, ['handle', 'sync', 'close'], 'policy')
      return {
        handle: (event, cause) => this.watch('handle', () => policy.handle(event, cause)),
        sync: async () => {
          await this.watch('sync', () => policy.sync())
          if (failsAfterSync) throw new Error('the test asked for a rollback')
        },
        close: () => this.watch('close', () => policy.close()),
      }
    }
  }

  parser(parser: EntityParser): EntityParser {
    return {
      parse: async (event) => {
        try {
          return await parser.parse(event)
        } catch (error) {
          if (!(error instanceof NonRecoverableEventError)) this.errors.push(error)
          throw error
        }
      },
    }
  }

  private async watch<T>(call: PolicyCall, work: () => T | Promise<T>): Promise<T> {
    this.calls.push(call)
    try {
      return await work()
    } catch (error) {
      this.errors.push(error)
      throw error
    }
  }
}
