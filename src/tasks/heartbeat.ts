import { sleep } from '../core/clock.ts'
import { messageOf } from '../core/errors.ts'
import { hasExited, isoNow, type TaskNode } from '../core/node.ts'
import { jsonBytes, readJson } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import { type TaskName, taskPath } from './task.ts'

/** The stored sign that a task is being run. */
interface Heartbeat {
  node: string
  startedAt: string
  seenAt: string
  /** The letters or files dealt with so far. */
  progress: number
  /** Grows as long as the work gets further, also within one file. */
  steps?: number
}

const INTERVAL = 2000
/** A runner that is silent for this long counts as gone. */
const LEASE = 15_000

/** A time far ahead was given by a wrong clock, and says as little as an old one. */
export const isWithinLease = (time: string | undefined, { clock }: Pick<TaskNode, 'clock'>) =>
  Math.abs(clock.now() - Date.parse(time ?? '')) < LEASE

/** The heartbeat of the task's runner, if it has one that lives. */
export async function liveRunner(store: Store, task: TaskName, self: Pick<TaskNode, 'clock'>) {
  const beat = await readJson<Heartbeat>(store, taskPath(task, 'running'))
  return beat && isWithinLease(beat.seenAt, self) && !hasExited(beat.node) ? beat : undefined
}

/** Shows that this node runs a task, and calls `onBeat` each time. */
export class Heart {
  progress = 0
  steps = 0
  private readonly path: string
  private readonly startedAt: string
  private readonly stopping = new AbortController()
  private readonly beating: Promise<void>
  private hasBeaten = false

  constructor(
    private readonly store: Store,
    task: TaskName,
    private readonly self: TaskNode,
    onBeat: () => Promise<void>,
  ) {
    this.path = taskPath(task, 'running')
    this.startedAt = isoNow(self)
    this.beating = this.run(onBeat)
  }

  /** Never rejects: the work must go on where nothing can be stored, as on a full disk. */
  async beat(): Promise<void> {
    const { self, startedAt, progress, steps } = this
    const beat: Heartbeat = { node: self.node, startedAt, seenAt: isoNow(self), progress, steps }
    this.hasBeaten = true
    await this.store.put(this.path, [jsonBytes(beat)]).catch(this.ignore)
  }

  async stop(): Promise<void> {
    this.stopping.abort()
    await this.beating
    // If the file cannot be deleted, its lease runs out.
    if (this.hasBeaten) await this.store.delete(this.path).catch(() => {})
  }

  private async run(onBeat: () => Promise<void>): Promise<void> {
    const { signal } = this.stopping
    for (;;) {
      await sleep(this.self.clock, INTERVAL, signal)
      if (signal.aborted) return
      await this.beat().then(onBeat).catch(this.ignore)
    }
  }

  private readonly ignore = (error: unknown) =>
    this.self.log.debug({ error: messageOf(error) }, "could not store a task's heartbeat")
}
