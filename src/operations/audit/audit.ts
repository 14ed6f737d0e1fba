import type { Config } from '../../config/load.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { Target } from '../../lake/target.ts'
import { openTargets, type Scope, withBroker } from '../../lake/targets.ts'
import { acceptDeletions } from './accept-deletions.ts'
import { Census } from './census.ts'
import { auditCensus, auditDataset, type DatasetAudit, failedAudit } from './dataset-audit.ts'
import { purgeDoubledLetters } from './doubles.ts'

export interface AuditOptions extends Scope {
  /** Also compares with the topics themselves. */
  kafka?: boolean
  /** With `apply`: first counts the rows that other engines deleted on purpose as gone for good. */
  acceptDeletions?: boolean
  /** The same for all rows that are absent, as after a deletion that the log no longer shows. */
  acceptMissing?: boolean
  /** With `apply`: first erases the letters whose event is also a row, or a later letter. */
  purgeDoubledLetters?: boolean
  apply?: boolean
  signal?: AbortSignal
  onProgress?(progress: { dataset: string; files: number; total: number }): void
}

export interface AuditReport {
  ok: boolean
  datasets: DatasetAudit[]
}

/** Shows that each offset is exactly one row, letter, discard, skip or accepted gap. Safe beside a running daemon. */
export function audit(config: Config, options: AuditOptions = {}): Promise<AuditReport> {
  if (!options.kafka) return auditAll(config, options)
  return withBroker(config, options, async (broker) => auditAll(config, options, await broker.partitions()))
}

async function auditAll(config: Config, options: AuditOptions, sources?: SourcePartition[]): Promise<AuditReport> {
  const datasets: DatasetAudit[] = []
  for (const target of await openTargets(config, options)) {
    const report = await mendAndAudit(target, options, sources).catch((error) =>
      error instanceof NeedsAttentionError ? failedAudit(target, error) : Promise.reject(error),
    )
    datasets.push(report)
  }
  return { ok: datasets.every(({ ok }) => ok), datasets }
}

async function mendAndAudit(target: Target, options: AuditOptions, sources?: SourcePartition[]): Promise<DatasetAudit> {
  const { apply, signal } = options
  const onProgress = (files: number, total: number) => options.onProgress?.({ dataset: target.name, files, total })
  for (let isDone = !(apply && (options.acceptDeletions || options.acceptMissing)); !isDone; ) {
    const census = await Census.take(target, onProgress)
    isDone = await acceptDeletions(census, await auditCensus(target, census, {}), options.acceptMissing)
  }
  if (apply && options.purgeDoubledLetters)
    await purgeDoubledLetters(await Census.take(target, onProgress), target, signal)
  return auditDataset(target, { sources, signal, onProgress })
}
