import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { LAST_COMMIT_MARK } from '../marks.ts'
import { commitPath } from './log-files.ts'
import { MARK_RETENTION, unreadableBy, unwritableBy } from './protocol.ts'
import type { Snapshot } from './snapshot.ts'

// Each gives the reason why a table must be left alone, if it has that fault.

export function unreadable({ protocol, properties }: Snapshot, url: string) {
  const cause = protocol && unreadableBy(protocol, properties)
  return cause ? new NeedsAttentionError(`Sluice cannot read ${url}, as it has ${cause}`) : undefined
}

export function unwritable({ protocol, schema, properties }: Snapshot, url: string) {
  const cause = protocol && schema && unwritableBy(protocol, schema, properties)
  return cause ? new NeedsAttentionError(`Sluice cannot write to ${url}, as it has ${cause}`) : undefined
}

export function lostMarks({ hasLostMarks }: Snapshot, url: string) {
  if (!hasLostMarks) return undefined
  return new NeedsAttentionError(
    `${url} has lost marks, which hold its offsets and name its letters: another engine's checkpoint leaves them ` +
      `out while ${MARK_RETENTION} is set`,
    { remedy: commandLine`repair --yes` },
  )
}

export function brokenCommit({ history }: Snapshot, url: string) {
  const [[version, how] = []] = history.broken
  if (version === undefined) return undefined
  const cause = how === 'overwritten' ? 'overwritten by another engine that does not write conditionally' : how
  return new NeedsAttentionError(
    `Sluice's commit ${url}/${commitPath(version)} has been ${cause}, so the table may lack rows that had landed`,
    { remedy: commandLine`repair --yes` },
  )
}

export function restored(snapshot: Snapshot, url: string) {
  if (!snapshot.isRolledBack) return undefined
  return new NeedsAttentionError(
    `another engine ran RESTORE on ${url}, which drops rows but keeps the offsets that count them as ` +
      `landed: restore version ${snapshot.mark(LAST_COMMIT_MARK)} to bring them back`,
  )
}

/** @param home the id of the home table of the dataset that would write */
export function ownedByAnother({ owner, metadata }: Snapshot, url: string, home: string) {
  if (owner === undefined || owner === home) return undefined
  const whose = owner === metadata?.id ? 'which keeps its offsets there' : `whose home table has the id ${owner}`
  return new NeedsAttentionError(
    `${url} belongs to another dataset, ${whose}: give one of the two another name, or move the table away`,
  )
}
