import { hostname } from 'node:os'
import { threadId } from 'node:worker_threads'
import type { Clock } from './clock.ts'
import type { Log } from './log.ts'

/** A process or thread that acts on tables: a daemon's worker, or a command. */
export interface TaskNode {
  /** As `host:pid`, or `host:pid/thread`. */
  node: string
  clock: Clock
  log: Log
}

export const thisNode = `${hostname()}:${process.pid}${threadId ? `/${threadId}` : ''}`

export const isoNow = ({ clock }: Pick<TaskNode, 'clock'>) => new Date(clock.now()).toISOString()

/** Whether the node was a process of this host, and has ended. Of other hosts nothing is known. */
export function hasExited(node: unknown): boolean {
  const [, host, pid] = /^(.*):([1-9]\d*)(?:\/\d+)?$/.exec(String(node)) ?? []
  if (host !== hostname()) return false
  try {
    // Signal 0 is not sent; it only asks.
    return !process.kill(Number(pid), 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH'
  }
}
