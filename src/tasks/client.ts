import { sleep } from '../core/clock.ts'
import { problemOf } from '../core/errors.ts'
import type { TaskNode } from '../core/node.ts'
import { attemptTask } from './attempt.ts'
import type { Assignments, TaskBoard, Ticket } from './board.ts'
import { isWithinLease, liveRunner } from './heartbeat.ts'
import type { Job } from './kind.ts'
import { OneAtATime } from './pacing.ts'
import { decline, mayRun, TaskQueue } from './queue.ts'
import { taskId } from './task.ts'

/** Undefined for a table that this node's config does not have. */
export type OpenJob = (name: Pick<Ticket, 'dataset' | 'table' | 'kind'>) => Promise<Job | undefined>

/** How long to wait for another runner, a submitter or the store. */
export const LOOK_AGAIN = 3000
/** A wait may have been computed from a wrong clock, so it is computed anew after this. */
const LONGEST_WAIT = 60_000

/** Runs the submitted tasks that the server has assigned to this member, one of each kind at a time. */
export class TaskClient {
  private readonly taken = new Map<string, AbortController>()
  private readonly running = new Set<Promise<void>>()
  private readonly byKind = new Map<string, OneAtATime>()

  constructor(
    private readonly board: TaskBoard,
    private readonly open: OpenJob,
    private readonly self: TaskNode,
  ) {}

  /** Starts what is newly this member's, and stops what no longer is. */
  follow(assignments: Assignments, member: string | undefined): void {
    const mine = new Map(Object.entries(assignments).filter(([, each]) => member && each?.member === member))
    for (const [path, stop] of this.taken) {
      if (mine.has(path)) continue
      stop.abort()
      this.taken.delete(path)
    }
    for (const [path, ticket] of mine) {
      if (this.taken.has(path)) continue
      const stop = new AbortController()
      const running = this.seeTo(ticket, stop.signal).finally(() => this.running.delete(running))
      this.taken.set(path, stop)
      this.running.add(running)
    }
  }

  async stop(): Promise<void> {
    this.follow({}, undefined)
    await Promise.all(this.running)
  }

  private async seeTo(ticket: Ticket, signal: AbortSignal): Promise<void> {
    const { clock } = this.self
    const log = this.self.log.child({ task: taskId(ticket.table, { kind: ticket.kind, key: ticket.number }) })
    const oneAtATime = this.byKind.get(ticket.kind) ?? new OneAtATime(this.self)
    this.byKind.set(ticket.kind, oneAtATime)
    for (let failures = 0; !signal.aborted; ) {
      try {
        const wait = await oneAtATime.run(log, async (onStep) =>
          signal.aborted ? undefined : this.step(ticket, signal, onStep),
        )
        if (wait === undefined) return
        failures = 0
        await sleep(clock, Math.min(wait, LONGEST_WAIT), signal)
      } catch (error) {
        if (signal.aborted) return
        log.warn(problemOf(error), 'could not take up the task')
        await sleep(clock, Math.min(LOOK_AGAIN * ++failures, LONGEST_WAIT), signal)
      }
    }
  }

  /** Attempts the first task in the ticket's line. Returns the wait until the next look, if one is needed. */
  private async step(ticket: Ticket, signal: AbortSignal, onStep: () => void): Promise<number | undefined> {
    const { self } = this
    const job = await this.open(ticket)
    if (!job) return undefined
    const queue = new TaskQueue(job.table, ticket.kind)
    const task = await queue.first()
    if (!task || task.key > ticket.number) {
      // A ticket is posted before its task's file is written, which may yet come.
      if (!queue.hasEnded(ticket.number) && isWithinLease(ticket.postedAt, self)) return LOOK_AGAIN
      await this.board.remove(ticket)
      return undefined
    }
    if (!mayRun(task, job.settings)) return (await decline(task, self)) ? 0 : LOOK_AGAIN
    if (await liveRunner(job.table.state, task, self)) return LOOK_AGAIN
    const { retryIn = 0 } = await attemptTask(task, job, { signal, onStep })
    // The task in the way may be cancelled meanwhile.
    return task.key === ticket.number ? retryIn : Math.min(retryIn, LOOK_AGAIN)
  }
}
