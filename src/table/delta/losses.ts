import { isFileTopic } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { LAST_COMMIT_MARK, type Marks, OUTBOX_MARK, SOURCE_MARK } from '../marks.ts'
import { REPAIR } from '../table-format.ts'
import { isOwnCommit, type LoggedCommit } from './commit.ts'
import { rowsOf } from './statistics.ts'

/** Follows the commits in order, for what makes a table's rows disagree with its marks. */
export class Losses {
  /** Sluice's commits that the log no longer holds as they were written, by version. */
  readonly broken = new Map<number, 'truncated' | 'overwritten'>()
  /** Other engines' commits since Sluice's last. */
  readonly foreign = new Set<number>()
  /** The checkpoint that the table was read from may lack marks. */
  doubtsCheckpoint = false
  /** The versions since Sluice's last commit that, after a RESTORE, lack rows which the marks count as landed. */
  readonly rolledBack = new Set<number>()

  /** @param lastCommit the mark of that name, in the table that holds this commit */
  follow(commit: LoggedCommit, lastCommit: number | undefined): void {
    const { version, info } = commit
    this.watchForRestore(commit, lastCommit)
    if (!isOwnCommit(commit)) return void this.foreign.add(version)
    const { previous = -1, accepts } = info?.sluice ?? {}
    if (this.foreign.has(previous)) this.broken.set(previous, 'overwritten')
    this.foreign.clear()
    if (accepts) this.broken.clear()
    if (info?.operation === REPAIR) this.doubtsCheckpoint = false
    if (isTruncated(commit)) this.broken.set(version, 'truncated')
    else if ((lastCommit ?? -1) < version) this.doubtsCheckpoint = true
  }

  /** A restore to Sluice's last commit, or to an intact later version, loses nothing. */
  watchForRestore({ version, info }: Pick<LoggedCommit, 'version' | 'info'>, lastCommit: number | undefined): void {
    if (lastCommit === undefined || lastCommit >= version) {
      this.rolledBack.clear()
      return
    }
    // A restore to a time names no version, so it counts as harmful.
    const source = info?.operation === 'RESTORE' ? Number(info.operationParameters?.version ?? -1) : version - 1
    if (!(source >= lastCommit) || this.rolledBack.has(source)) this.rolledBack.add(version)
  }
}

function isTruncated({ info, size, actions }: LoggedCommit): boolean {
  return size < (info?.sluice?.actions ?? 0) || !actions.some(({ txn }) => txn?.appId === LAST_COMMIT_MARK)
}

const TALLY = new RegExp(`^${SOURCE_MARK}([^/]+)/.*/(events|letters|discarded|skipped)$`)

/** An early commit does not count its actions. It has lost its last files if its tallies promise more rows than it adds. */
export function lacksRows(commit: LoggedCommit, before: Marks): boolean {
  if (!isOwnCommit(commit) || commit.info?.sluice) return false
  const { actions } = commit
  let promised = 0
  for (const { appId, version } of actions.flatMap(({ txn }) => txn ?? [])) {
    const [, topic, tally] = TALLY.exec(appId) ?? []
    // An outbox's rows go to other tables, and a file's tallies are partly implied.
    if (appId.startsWith(OUTBOX_MARK) || (topic && isFileTopic(decodeURIComponent(topic)))) return false
    if (topic) promised += (Number(version) - (before.get(appId) ?? 0)) * (tally === 'events' ? 1 : -1)
  }
  return promised > sumOf(actions, ({ add }) => (add ? Number(rowsOf(add.stats)) : 0))
}
