import { ConfigError, messageOf, type NonRecoverableEventError, SluiceError } from '../core/errors.ts'
import type { Event } from '../core/event.ts'
import type { FailedAttempt, FailurePolicy, PolicyContext } from '../core/policy.ts'
import type { Pending } from '../table/commit.ts'
import type { Batch } from './batch.ts'
import type { Cursor } from './cursor.ts'
import type { Awaited, HangWatch } from './hangs.ts'
import type { SinkOptions } from './options.ts'

/** `handle` threw. The batch rolls back, and from then on only that event's partition waits. */
export class HandleError extends SluiceError {
  constructor(
    cause: unknown,
    readonly cursor: Cursor,
    /** The batch held no other event, so the rollback took nothing back. */
    readonly wasAlone: boolean,
  ) {
    super('POLICY_FAILED', messageOf(cause), { cause })
  }
}

/** What the builder made is no policy. */
export class WrongPolicyError extends ConfigError {}

/** Failures of `handle` are counted by cause and schema, so that of many events with one cause only the first waits. */
const seriesOf = ({ code, schemaId = '' }: NonRecoverableEventError) => `${code}/${schemaId}`

/** Runs one failure policy, from its building to its one `close`. */
export class PolicyHost {
  readonly awaited: Awaited
  /** Whether its builder, `sync` or `close` has yet to return. */
  isBusy = false
  private policy: FailurePolicy | undefined
  private readonly cursors = new Map<string, Map<number, Cursor>>()
  /** What `deadLetters.sync` threw. A policy that passes it on is not at fault. */
  private readonly storeFailures = new WeakSet<Error>()
  private lastTime = { millis: 0, iso: '' }

  constructor(
    private readonly options: SinkOptions,
    cursors: Cursor[],
    private readonly hangs: HangWatch,
    private readonly openBatch: () => Batch,
  ) {
    this.awaited = { code: 'POLICY_FAILED', name: `the failure policy ${options.modules?.policy ?? ''}`.trim() }
    for (const cursor of cursors) {
      const { topic, partition } = cursor.source
      this.cursors.set(topic, (this.cursors.get(topic) ?? new Map()).set(partition, cursor))
    }
  }

  async build(): Promise<void> {
    const building = this.guard('builder', () => this.options.policy(this.context()))
    this.policy = await this.hangs.during(building, () => this.awaited)
  }

  async handle(cursor: Cursor, event: Event, cause: NonRecoverableEventError): Promise<void> {
    const startedAt = this.options.clock.now()
    // Read first, since the policy may change the event.
    const offset = Number(event.offset)
    this.openBatch().handle(cursor, offset)
    try {
      const handling = this.policy?.handle(event, cause)
      if (handling) await this.hangs.during(handling, () => this.awaited)
    } catch (error) {
      if (this.storeFailures.has(error as Error)) throw error
      const heldAt = { epoch: cursor.epoch, offset: String(offset) }
      await cursor.attempts.fail({ series: seriesOf(cause), code: cause.code, error, startedAt, offset, heldAt })
      throw new HandleError(error, cursor, this.openBatch().events === 0)
    }
  }

  /** The policy's part in a commit, which it can refuse by throwing. It closes before the writer's last one. */
  pending(closing: boolean): Pending {
    return {
      prepare: async () => {
        await this.guard('sync()', () => this.policy?.sync())
        if (closing) await this.close()
        return { marks: [] }
      },
    }
  }

  /** Only the first call reaches the policy. */
  async close(): Promise<void> {
    const { policy } = this
    this.policy = undefined
    await this.guard('close()', () => policy?.close())
  }

  private async guard<T>(what: string, call: () => T | Promise<T>): Promise<T> {
    try {
      this.isBusy = true
      return await call()
    } catch (error) {
      if (error instanceof ConfigError && what === 'builder') throw new WrongPolicyError(error.message)
      if (this.storeFailures.has(error as Error)) throw error
      throw new SluiceError('POLICY_FAILED', `the failure policy's ${what} threw: ${messageOf(error)}`, {
        cause: error,
      })
    } finally {
      this.isBusy = false
    }
  }

  private context(): Omit<PolicyContext, 'options'> {
    const { name, log } = this.options
    const { openBatch } = this
    const cursorOf = ({ topic, partition }: Event) => this.cursors.get(topic)?.get(partition)
    const attempts = (event: Event, cause: NonRecoverableEventError) => {
      const log = cursorOf(event)?.attempts
      return log?.hasFailures ? log.attempts(seriesOf(cause)) : []
    }
    return {
      dataset: name,
      log,
      attempts,
      batch: {
        get events() {
          return openBatch().events
        },
      },
      canRetry: (event, cause) =>
        cursorOf(event)?.attempts.delayAfter({ series: seriesOf(cause), code: cause.code, error: cause }) !== null,
      deadLetters: {
        add: (event, cause) => {
          const own = cause ? attempts(event, cause).filter(({ offset }) => offset === String(event.offset)) : []
          const earlier = own.map(({ node, startedAt, finishedAt, error }) => ({ node, startedAt, finishedAt, error }))
          this.openBatch().save(cursorOf(event), event, cause, [...earlier, this.attemptNow(cause?.message)])
        },
        sync: () => this.syncLetters(),
      },
    }
  }

  private async syncLetters(): Promise<void> {
    try {
      await this.openBatch().letters.sync()
    } catch (error) {
      this.storeFailures.add(error as Error)
      throw error
    }
  }

  private attemptNow(error: string): FailedAttempt {
    const millis = this.options.clock.now()
    if (millis !== this.lastTime.millis || !this.lastTime.iso)
      this.lastTime = { millis, iso: new Date(millis).toISOString() }
    return { node: this.options.node, startedAt: this.lastTime.iso, finishedAt: this.lastTime.iso, error }
  }
}
