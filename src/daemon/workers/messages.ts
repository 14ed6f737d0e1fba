import type { Config } from '../../config/load.ts'
import type { Problem } from '../../core/errors.ts'
import type { CommitReport } from '../../sink/options.ts'
import type { Scope } from '../member.ts'
import type { MemberState } from '../monitor/state.ts'

export interface WorkerData {
  config: Config
  scope: Scope
  /** From 1. */
  worker: number
  isObserved: boolean
  /** The group's id for the worker that this one replaces. */
  formerId: string | undefined
}

export type ToWorker = { type: 'stop' | 'ping' | 'look' }

export type FromWorker =
  | { type: 'log'; line: string }
  | { type: 'pong' | 'started' }
  | { type: 'joined'; memberId: string | undefined }
  | { type: 'state'; state: MemberState | undefined }
  | { type: 'committed'; table: string; commit: CommitReport }
  | { type: 'rolledBack'; table: string; code: string }
  | { type: 'ended'; failure?: Problem & { name: string } }
