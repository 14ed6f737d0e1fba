import { sumOf } from '../../core/sum.ts'
import { addedNamesOf } from '../../table/added-prefix.ts'
import type { Table } from '../../table/table.ts'

export interface CommitDescription {
  version: number
  /** An ISO time. */
  time: string | null
  /** As its engine calls it, such as `WRITE` or `OPTIMIZE`. */
  operation: string | null
  /** Whether Sluice made it. */
  isOwn: boolean
  /** The files that it added, and what they hold. */
  files: number
  bytes: number
  rows: number
  /** Whether those rows are events that it landed, by ingest or replay. */
  landsEvents: boolean
  /** Of a commit of ingest: how old its oldest row was then, by Kafka's timestamp. Null if the statistics do not tell. */
  lagSeconds: number | null
}

/** The latest that are still stored, oldest first. */
export async function latestCommits(table: Table, count: number): Promise<CommitDescription[]> {
  const { timestamp } = addedNamesOf(table)
  const commits: CommitDescription[] = []
  const history = table.history({ since: Math.max(0, table.version - count + 1) })
  for await (const { version, time = Number.NaN, operation = null, isOwn, added } of history) {
    const isIngest = isOwn && operation === 'WRITE'
    let oldest = Infinity
    for (const { stats } of isIngest ? added : [])
      oldest = Math.min(oldest, table.format.ranges(stats)(timestamp, 'timestamp')?.min ?? Infinity)
    commits.push({
      version,
      time: new Date(time).toJSON(),
      operation,
      isOwn,
      files: added.length,
      bytes: sumOf(added, ({ size }) => size),
      rows: sumOf(added, ({ rows = 0 }) => rows),
      landsEvents: isIngest || (isOwn && operation === 'REPLAY'),
      lagSeconds: Number.isFinite(time - oldest) ? Math.max(time - oldest, 0) / 1000 : null,
    })
  }
  return commits
}
