import { within } from '../../core/concurrency.ts'
import type { Reply } from './http.ts'
import { Metrics } from './metrics.ts'
import { type MemberState, type Observer, readinessProblems } from './state.ts'

const WORKER_WAIT = 3000

/** /metrics, /healthz and /readyz, for all members of a process, which are numbered from 1. */
export class Endpoints {
  private readonly metrics = new Metrics()
  private readonly looks: ((() => Promise<MemberState | undefined>) | undefined)[]

  readonly routes: Record<string, () => Promise<Reply>> = {
    '/healthz': async () => ({ status: 200, body: 'ok\n' }),
    '/readyz': async () => {
      const { problems } = await this.look()
      return problems.length > 0 ? { status: 503, body: `${problems.join('\n')}\n` } : { status: 200, body: 'ok\n' }
    },
    '/metrics': async () => {
      const { members, problems } = await this.look()
      const body = await this.metrics.render(members, problems.length === 0)
      return { status: 200, body, type: this.metrics.contentType }
    },
  }

  constructor(
    workers: number,
    private readonly stopping: AbortSignal,
  ) {
    this.looks = Array(workers).fill(undefined)
  }

  observer(worker: number): Observer {
    return {
      committed: (table, commit) => this.metrics.committed(table, commit),
      rolledBack: (table, code) => this.metrics.rolledBack(table, code),
      merged: (dataset, ms) => this.metrics.merged(dataset, ms),
      started: (look) => {
        this.looks[worker - 1] = look
      },
    }
  }

  died(worker: number): void {
    this.looks[worker - 1] = undefined
    this.metrics.workerDied()
  }

  private async look() {
    const members = await Promise.all(this.looks.map((look) => look && within(WORKER_WAIT, look(), () => undefined)))
    return { members, problems: this.stopping.aborted ? ['stopping'] : readinessProblems(members) }
  }
}
