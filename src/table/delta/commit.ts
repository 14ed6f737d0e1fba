import { setImmediate as pause } from 'node:timers/promises'
import { commandLine } from '../../core/command-line.ts'
import { DamagedLogError } from '../table-format.ts'
import { type Action, actionsIn, type CommitInfo, ENGINE } from './actions.ts'
import { commitPath } from './log-files.ts'

/** A commit as a snapshot takes it. */
export interface LoggedCommit {
  version: number
  info: CommitInfo | undefined
  /** Without the removal of files that the snapshot does not hold. */
  actions: Action[]
  /** How many actions it has in all, and how many of them are removals. */
  size: number
  removals: number
}

const ACTIONS_AT_ONCE = 4096

export const isOwnCommit = ({ info }: LoggedCommit) => info?.engineInfo === ENGINE

/** A commit's actions, a few at a time, so that a very large one neither fills the memory nor holds up heartbeats. */
export async function* decodeInSteps(tableUrl: string, version: number, bytes: Buffer): AsyncGenerator<Action[]> {
  let actions: Action[] = []
  try {
    for (const action of actionsIn(bytes)) {
      if (actions.push(action) < ACTIONS_AT_ONCE) continue
      yield actions
      actions = []
      await pause()
    }
  } catch (error) {
    throw new DamagedLogError(tableUrl, commitPath(version), error, { remedy: commandLine`repair --yes` })
  }
  yield actions
}

export async function parseCommit(tableUrl: string, version: number, bytes: Buffer, isLive: (uri: string) => boolean) {
  const commit: LoggedCommit = { version, info: undefined, actions: [], size: 0, removals: 0 }
  for await (const actions of decodeInSteps(tableUrl, version, bytes)) {
    for (const action of actions) {
      commit.size++
      commit.info ??= action.commitInfo
      if (action.remove) commit.removals++
      if (!action.remove || isLive(action.remove.path)) commit.actions.push(action)
    }
  }
  return commit
}
