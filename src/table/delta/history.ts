import { isFileTopic } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { LAST_COMMIT_MARK, type Marks } from '../marks.ts'
import { type Commit, isOwnCommit } from './commit.ts'

/** The operation of the commit that puts back what a log had lost. */
export const REPAIR = 'REPAIR'

/** Follows the commits in order, for what makes a table's rows disagree with its marks. */
export class History {
  /** Sluice's commits that the log no longer holds as they were written, by version. */
  readonly broken = new Map<number, 'cut short' | 'overwritten'>()
  /** Other engines' commits since Sluice's last. */
  readonly foreign = new Set<number>()
  /** The checkpoint that the table was read from may lack marks. */
  doubtsCheckpoint = false
  /** The versions since Sluice's last commit that, after a RESTORE, lack rows which the marks count as landed. */
  readonly rolledBack = new Set<number>()

  /** @param lastCommit the mark of that name, in the table that holds this commit */
  follow(commit: Commit, lastCommit: number | undefined): void {
    const { version, info } = commit
    this.watchForRestore(commit, lastCommit)
    if (!isOwnCommit(commit)) return void this.foreign.add(version)
    const { previous = -1, accepts } = info?.sluice ?? {}
    if (this.foreign.has(previous)) this.broken.set(previous, 'overwritten')
    this.foreign.clear()
    if (accepts) this.broken.clear()
    if (info?.operation === REPAIR) this.doubtsCheckpoint = false
    if (isCut(commit)) this.broken.set(version, 'cut short')
    else if ((lastCommit ?? -1) < version) this.doubtsCheckpoint = true
  }

  /** A restore to Sluice's last commit, or to an intact later version, loses nothing. */
  watchForRestore({ version, info }: Pick<Commit, 'version' | 'info'>, lastCommit: number | undefined): void {
    if (lastCommit === undefined || lastCommit >= version) {
      this.rolledBack.clear()
      return
    }
    // A restore to a time names no version, so it counts as harmful.
    const source = info?.operation === 'RESTORE' ? Number(info.operationParameters?.version ?? -1) : version - 1
    if (!(source >= lastCommit) || this.rolledBack.has(source)) this.rolledBack.add(version)
  }
}

function isCut({ info, size, actions }: Commit): boolean {
  return size < (info?.sluice?.actions ?? 0) || !actions.some(({ txn }) => txn?.appId === LAST_COMMIT_MARK)
}

const TALLY = /^sluice\/source\/([^/]+)\/.*\/(events|letters|discarded|skipped)$/

/** Tells a cut among the files of a commit that does not count its actions: its tallies promise more rows than it adds. */
export function lacksRows(commit: Commit, before: Marks): boolean {
  if (!isOwnCommit(commit) || commit.info?.sluice) return false
  const { actions } = commit
  let promised = 0
  for (const { appId, version } of actions.flatMap(({ txn }) => txn ?? [])) {
    const [, topic, tally] = TALLY.exec(appId) ?? []
    // An outbox's rows go to other tables, and a file's tallies are partly implied.
    if (appId.startsWith('sluice/outbox/') || (topic && isFileTopic(decodeURIComponent(topic)))) return false
    if (topic) promised += (Number(version) - (before.get(appId) ?? 0)) * (tally === 'events' ? 1 : -1)
  }
  return promised > sumOf(actions, ({ add }) => (add ? Number(/"numRecords":(\d+)/.exec(add.stats ?? '')?.[1]) : 0))
}
