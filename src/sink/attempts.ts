import { type Clock, isAhead, LAST_DATE, sleep } from '../core/clock.ts'
import { Mutex } from '../core/concurrency.ts'
import { ConfigError, type ErrorCode, messageOf, NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { CountedAttempt } from '../core/policy.ts'
import type { RetryPlan } from '../core/retry.ts'
import { jsonBytes } from '../store/json.ts'
import { type Store, withReserve } from '../store/store.ts'

/*
 * Attempts and holds.
 *
 * A partition, a dataset and a task each have a file of failed attempts. A failure adds an attempt to a series, asks
 * the retry plan what follows, and stores the answer as the work's *hold*: a time to try again, or none, which parks
 * the work. Failures that no event is to blame for share the series `outage`, which starts again once the work goes on.
 * A policy that throws has a series for each cause and schema, which outlasts the hold.
 *
 * A hold may name an offset. The events before it then flow, and the event at it is tried alone, in a batch of its own,
 * so that its next failure rolls nothing else back.
 *
 * The files decide nothing about what lands. They let counts and waits survive a restart, and tell `status` why work
 * stands still. `resume` deletes them, which held work notices within a second. A process that inherits parked work
 * tries it once, as a restart often follows the mending of its cause.
 */

/** Why work waits, and until when. */
export interface Hold {
  /** The series that its attempts are counted in. */
  fault: string
  code: string
  error: string
  /** The command that frees it, where that is not `resume`. */
  remedy?: string
  /** An ISO time, or null if the work is parked until a person acts. */
  retryAt: string | null
  /** The offset that it lies at, if not wherever the partition is. */
  cut?: { epoch: number; offset: string }
}

/** A call that has not returned for long. It is no failure, and so no hold. */
export interface Hang {
  code: ErrorCode
  reason: string
}

/** The stored form. */
export interface AttemptRecord {
  topic?: string
  partition?: number
  hold?: Hold
  hang?: Hang
  faults: Record<string, { lastSeenAt: string; attempts: CountedAttempt[] }>
}

/** Whether work may go on, must wait for its next attempt, or must wait for a person. */
export type WorkState = { kind: 'running' } | { kind: 'backoff'; wait: number } | { kind: 'parked' }

export interface Failed {
  series: string
  code: string
  error: unknown
  startedAt: number
  offset?: number
  heldAt?: Hold['cut']
}

export interface AttemptContext {
  store: Store
  clock: Clock
  log: Log
  node: string
  /** Lets many logs learn from one listing that their files are gone. */
  listing?: SharedListing
}

/** The series of the failures that no event is to blame for. */
export const OUTAGE = 'outage'

/** Longer than the time between two notices of a hang. */
export const ABANDONED_AFTER = 90_000

const QUIET_RESET = 3_600_000
const KEPT_ATTEMPTS = 100
const KEPT_SERIES = 100
const LONGEST_ERROR = 2000

/** The failed attempts at one piece of work. They outlive the process; deleting their file gives it a fresh start. */
export class AttemptLog {
  private record: AttemptRecord
  private readonly lastSeen = new Map<string, number>()
  private stored = false
  private unsaved = false
  /** Listings up to this one may have begun before the file was stored. */
  private lastBlindListing = 0
  /** Whether the hold was found in the store, and has not been tried here. */
  private isInherited = false
  /** What another process had stored at the last `clearAbandoned`. */
  private foreign: string | undefined
  private readonly mutex = new Mutex()

  constructor(
    private readonly context: AttemptContext,
    readonly path: string,
    private readonly plan: RetryPlan,
    private readonly subject: Pick<AttemptRecord, 'topic' | 'partition'> = {},
  ) {
    this.record = { ...subject, faults: {} }
  }

  get hold(): Hold | undefined {
    return this.record.hold
  }

  get hang(): Hang | undefined {
    return this.record.hang
  }

  get state(): WorkState {
    const state = stateOf(this.record, this.context.clock.now())
    return state.kind === 'parked' && this.isInherited ? { kind: 'running' } : state
  }

  /** Waits until the work may be tried again: its time has come, it was resumed, or the signal has aborted. */
  async waitOut(signal: AbortSignal): Promise<void> {
    const { clock } = this.context
    for (
      let restoredAt = clock.now(), { state } = this;
      state.kind !== 'running' && !signal.aborted;
      { state } = this
    ) {
      await sleep(clock, state.kind === 'backoff' ? Math.min(state.wait, RESUME_POLL) : RESUME_POLL, signal)
      if (!signal.aborted) await this.reconcile()
      if (signal.aborted || Math.abs(clock.now() - restoredAt) < ABANDONED_AFTER) continue
      restoredAt = clock.now()
      await this.restoreParking().catch(() => {})
    }
  }

  async load(): Promise<void> {
    const record = await readAttempts(this.context.store, this.path)
    if (!record) return
    this.record = record
    this.noteStored(true)
    this.isInherited = true
    for (const [series, { lastSeenAt }] of Object.entries(record.faults))
      this.lastSeen.set(series, Date.parse(lastSeenAt))
    // That call ended with the process that made it.
    await this.noteHang(undefined)
  }

  get hasFailures(): boolean {
    return this.lastSeen.size > 0
  }

  /** The failures so far. Asking counts as meeting the failure again; a quiet hour without that resets it. */
  attempts(series: string): readonly CountedAttempt[] {
    const lastSeen = this.lastSeen.get(series)
    if (lastSeen === undefined) return []
    const now = this.context.clock.now()
    if (Math.abs(now - lastSeen) > QUIET_RESET && this.hold?.fault !== series) this.forget(series)
    else this.lastSeen.set(series, now)
    return this.record.faults[series]?.attempts ?? []
  }

  /** How long the work would wait if it failed now; null if it would be parked. */
  delayAfter({ series, code, error }: Pick<Failed, 'series' | 'code' | 'error'>): number | null {
    if (error instanceof ConfigError || error instanceof NeedsAttentionError) return null
    return this.plan.delay({
      code,
      message: messageOf(error),
      attempts: (this.attempts(series).at(-1)?.number ?? 0) + 1,
    })
  }

  async fail(failed: Failed): Promise<Hold> {
    const { series, code, startedAt, offset, heldAt = this.hold?.cut } = failed
    const now = this.context.clock.now()
    let error = messageOf(failed.error).slice(0, LONGEST_ERROR)
    let delay: number | null = null
    try {
      delay = this.delayAfter(failed)
    } catch (pluginError) {
      // This work is parked, and the rest of the process goes on.
      error = `${error} (not tried again, as ${messageOf(pluginError)})`
    }
    const earlier = this.attempts(series)
    // A look at parked work is no new attempt.
    if (delay !== null || this.hold?.retryAt !== null || this.hold.fault !== series) {
      const number = (earlier.at(-1)?.number ?? 0) + 1
      const attempt = {
        number,
        node: this.context.node,
        startedAt: iso(startedAt),
        finishedAt: iso(now),
        error,
        offset: offset?.toString(),
      }
      this.record.faults[series] = { lastSeenAt: iso(now), attempts: [...earlier, attempt].slice(-KEPT_ATTEMPTS) }
      this.lastSeen.delete(series)
      this.lastSeen.set(series, now)
      for (const oldest of [...this.lastSeen.keys()].slice(0, -KEPT_SERIES)) this.forget(oldest)
    }
    const retryAt = delay === null ? null : iso(Math.min(now + delay, LAST_DATE))
    const hold = { fault: series, code, error, remedy: problemOf(failed.error).remedy, retryAt, cut: heldAt }
    this.record.hold = hold
    this.isInherited = false
    await this.save()
    return hold
  }

  /** The work has gone on. An outage's count starts again; others last, so that events with one cause do not each wait. */
  async release(): Promise<void> {
    if (!this.hold) return
    this.record.hold = undefined
    this.forget(OUTAGE)
    await this.save()
  }

  /** Stores that a call hangs, or with nothing, that it no longer does. */
  async noteHang(hang: Hang | undefined): Promise<void> {
    if (!hang && !this.hang) return
    this.record.hang = hang
    await this.save()
  }

  /** Stores what could not be stored before. If someone has deleted the file, forgets everything. */
  async reconcile(): Promise<void> {
    if (this.unsaved) return this.save()
    await this.mutex.run(async () => {
      if (!this.stored || !(await this.isGone().catch(() => false)) || this.unsaved) return
      this.record = { ...this.subject, hang: this.hang, faults: {} }
      this.lastSeen.clear()
      this.stored = false
    })
  }

  /**
   * For work that goes on. A process that has died, or lost the work, may have left a wait in the file, which `status`
   * would show for ever. One that lives writes the file again within `ABANDONED_AFTER`, the time between two calls.
   */
  async clearAbandoned(): Promise<void> {
    const { store, clock } = this.context
    const record = (await this.isGone()) ? null : await readAttempts(store, this.path)
    const isOverdue = record && (record.hold ?? record.hang) && stateOf(record, clock.now()).kind === 'running'
    const before = this.foreign
    const found = JSON.stringify(record)
    this.foreign = isOverdue && found !== JSON.stringify(this.record) ? found : undefined
    if (before && before === this.foreign) await this.save()
  }

  /** Another process may have written over it, and `status` would not tell that a person must act. */
  private async restoreParking(): Promise<void> {
    const record = this.state.kind === 'parked' && (await readAttempts(this.context.store, this.path))
    if (record && record.hold?.retryAt !== null) await this.save()
  }

  private async isGone(): Promise<boolean> {
    const { store, listing } = this.context
    if (!listing) return !(await store.get(this.path))
    const { number, paths } = await listing.recent()
    return number > this.lastBlindListing && !paths.has(this.path)
  }

  private noteStored(stored: boolean): void {
    this.stored = stored
    this.lastBlindListing = this.context.listing?.count ?? 0
  }

  private forget(series: string): void {
    delete this.record.faults[series]
    this.lastSeen.delete(series)
  }

  /** The store may be what fails. The attempts then still count in memory, and are saved when it is back. */
  private save(): Promise<void> {
    const { store, log } = this.context
    this.unsaved = true
    return this.mutex.run(async () => {
      const isEmpty = !this.hold && !this.hang && this.lastSeen.size === 0
      try {
        if (isEmpty) await store.delete(this.path)
        else await withReserve(store, 'reporting').put(this.path, [jsonBytes(this.record)])
        this.noteStored(!isEmpty)
        this.unsaved = false
      } catch (error) {
        this.unsaved = true
        log.debug({ error: messageOf(error) }, 'could not store the failed attempts')
      }
    })
  }
}

function stateOf({ hold, faults }: AttemptRecord, now: number): WorkState {
  if (!hold) return { kind: 'running' }
  if (hold.retryAt === null) return { kind: 'parked' }
  const wait = Date.parse(hold.retryAt) - now
  // A failure that is dated ahead was timed by a wrong clock, and so was its retry.
  const failedAt = Date.parse(faults[hold.fault]?.lastSeenAt ?? '')
  return wait > 0 && !isAhead(failedAt, now) ? { kind: 'backoff', wait } : { kind: 'running' }
}

export async function readAttempts(store: Store, path: string): Promise<AttemptRecord | null> {
  const bytes = await store.get(path)
  try {
    const record = bytes && JSON.parse(bytes.toString())
    if (bytes && !(record?.faults instanceof Object)) throw new Error('it lists no faults')
    return record
  } catch (error) {
    throw new NeedsAttentionError(
      `${store.url}/${path} is damaged (${messageOf(error)}); delete it to start the attempts anew`,
    )
  }
}

const iso = (time: number) => new Date(time).toISOString()

/** How often held work looks whether it has been resumed. */
const RESUME_POLL = 1000

/** Lists a folder at most once in each `RESUME_POLL`, however many ask. */
export class SharedListing {
  /** How many listings have begun. */
  count = 0
  private latest: { at: number; result: Promise<{ number: number; paths: Set<string> }> } | undefined

  constructor(
    private readonly store: Store,
    private readonly folder: string,
    private readonly clock: Clock,
  ) {}

  recent(): Promise<{ number: number; paths: Set<string> }> {
    const at = this.clock.now()
    if (!this.latest || Math.abs(at - this.latest.at) >= RESUME_POLL) {
      const number = ++this.count
      const listed = this.store.list(this.folder)
      this.latest = { at, result: listed.then((files) => ({ number, paths: new Set(files.map(({ path }) => path)) })) }
    }
    return this.latest.result
  }
}
