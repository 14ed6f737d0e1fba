import { problemOf } from '../core/errors.ts'
import type { TaskNode } from '../core/node.ts'
import { attemptTask } from './attempt.ts'
import { LOOK_AGAIN, type OpenJob } from './client.ts'
import { liveRunner } from './heartbeat.ts'
import { isOurs } from './kind.ts'
import { OneAtATime, Period } from './pacing.ts'
import type { Recurrence } from './recurrence.ts'
import { taskId } from './task.ts'

/** A recurring task that falls to this member. */
interface Duty {
  dataset: string
  table: string
  recurrence: Recurrence
}

/** A target that passed while nobody ran is caught up on within this time, spread out so that a start stays quiet. */
export const CATCH_UP = 3_600_000
export const AFTER_OUTAGE = 60_000

const nameOf = ({ table, recurrence }: Duty) => `${table}/${recurrence.kind}`

/** Runs a member's recurring tasks, one at a time. Until one is due it touches no table. */
export class Timetable {
  private duties = new Map<string, Duty & { rest: Period }>()
  /** By name: the looks that wait for their turn, or are under way. */
  private readonly looks = new Map<string, Promise<void>>()
  private readonly stopping = new AbortController()
  private readonly oneAtATime: OneAtATime

  constructor(
    private readonly open: OpenJob,
    private readonly self: TaskNode,
  ) {
    this.oneAtATime = new OneAtATime(self)
  }

  /** A run that has begun goes on, although its table's partition has moved. */
  assign(duties: Duty[]): void {
    const now = this.self.clock.now()
    const firstRest = ({ recurrence }: Duty) => new Period(now, (recurrence.targetAfter(now) - now) % CATCH_UP)
    this.duties = new Map(
      duties.map((duty) => [nameOf(duty), this.duties.get(nameOf(duty)) ?? { ...duty, rest: firstRest(duty) }]),
    )
  }

  /** Puts the tasks that are due in line, first the one that has been due for longest. */
  tick(): void {
    const now = this.self.clock.now()
    const due = [...this.duties].filter(([name, { rest }]) => !rest.lastsAt(now) && !this.looks.has(name))
    for (const [name, duty] of due.sort(([, a], [, b]) => a.rest.until - b.rest.until)) {
      const work = async (onStep: () => void) => {
        if (this.duties.has(name)) duty.rest = await this.look(duty, onStep)
      }
      const look = this.oneAtATime.run(this.self.log.child({ task: name }), work).finally(() => this.looks.delete(name))
      this.looks.set(name, look)
    }
  }

  async stop(): Promise<void> {
    this.assign([])
    this.stopping.abort()
    await Promise.all(this.looks.values())
  }

  /** Returns the time until the next look. */
  private async look({ dataset, table, recurrence }: Duty, onStep: () => void): Promise<Period> {
    const { self } = this
    const { signal } = this.stopping
    const { kind } = recurrence
    const startedAt = self.clock.now()
    const target = recurrence.targetAt(startedAt)
    const log = self.log.child({ task: taskId(table, { kind, key: new Date(target) }) })
    let wait = Infinity
    try {
      const job = await this.open({ dataset, table, kind })
      const run = job && isOurs(job.table) && recurrence.runAt(job.table, target, startedAt)
      if (run && (await liveRunner(run.table.state, run, self))) wait = LOOK_AGAIN
      else if (run) wait = (await attemptTask(run, job, { signal, onStep })).retryIn ?? Infinity
    } catch (error) {
      if (!signal.aborted) log.warn(problemOf(error), 'could not take up the task')
      wait = AFTER_OUTAGE
    }
    const now = self.clock.now()
    return new Period(now, Math.min(wait, recurrence.targetAfter(now) - now))
  }
}
