import { Counter, Gauge, Histogram, Registry } from 'prom-client'
import { CAUSE_CODES } from '../../core/errors.ts'
import type { CommitReport } from '../../sink/options.ts'
import { partitionKey } from '../../table/positions.ts'
import {
  type CurrentState,
  elsewhereOf,
  type HoldState,
  type MemberState,
  type TableState,
  type UnreadPartition,
} from './state.ts'

const COMMIT_BUCKETS = [0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120]
const ROLLBACK_CODES = ['FENCED', 'POLICY_FAILED', 'STORE_FAILED', 'NEEDS_ATTENTION', 'INTERNAL']
const TALLIES = ['rows', 'files', 'discarded', 'skipped', 'opaque'] as const
const PARTITION = ['dataset', 'topic', 'partition']

/** A process's metrics. Counters live here, and so outlast a worker; gauges are set anew for each scrape. */
export class Metrics {
  private readonly registry = new Registry()
  readonly contentType = this.registry.contentType
  private readonly datasets = new Set<string>()

  private readonly counters = {
    rows: this.counter('sluice_rows_total', 'Rows committed.', 'dataset'),
    files: this.counter('sluice_files_total', 'Data files committed.', 'dataset'),
    letters: this.counter('sluice_dead_letters_total', 'Dead letters committed.', 'dataset', 'cause'),
    discarded: this.counter('sluice_discarded_total', 'Failed events that the policy did not save.', 'dataset'),
    skipped: this.counter('sluice_skipped_total', 'Events that were skipped, tombstones among them.', 'dataset'),
    opaque: this.counter('sluice_opaque_dropped_total', 'Opaque values that field rules dropped.', 'dataset'),
    rollbacks: this.counter('sluice_rollbacks_total', 'Batches given up, to be read again.', 'dataset', 'code'),
    deaths: this.counter('sluice_worker_restarts_total', 'Worker threads that died or hung.'),
    cpu: this.counter('process_cpu_seconds_total', 'User and system CPU time of all threads.'),
  }

  private readonly commitTime = this.duration(
    'sluice_commit_duration_seconds',
    'From the end of a batch until it has landed.',
  )

  private readonly mergeTime = this.duration('sluice_merge_duration_seconds', 'Of a merge into the current table.')

  private readonly lastCommit = this.gauge(
    'sluice_last_commit_timestamp_seconds',
    'When this process last committed a batch.',
    'dataset',
  )

  private readonly gauges = {
    lagOffsets: this.gauge('sluice_lag_offsets', "From the table's offset to the end of the log.", ...PARTITION),
    lagSeconds: this.gauge('sluice_lag_seconds', 'The age of the first event that has not landed.', ...PARTITION),
    parked: this.gauge('sluice_parked_partitions', 'Partitions that wait for a person.', 'dataset'),
    waiting: this.gauge('sluice_waiting_partitions', 'Partitions that failed, and will be tried again.', 'dataset'),
    stalled: this.gauge('sluice_stalled_partitions', 'Partitions whose events wait, and get no commit.', 'dataset'),
    missing: this.gauge('sluice_missing_topics', 'Topics of the config that do not exist.', 'dataset'),
    hold: this.gauge('sluice_hold', 'What is parked or waiting, and why.', ...PARTITION, 'state', 'code'),
    mergeLag: this.gauge('sluice_merge_lag_seconds', 'The age of the first commit that is not merged.', 'dataset'),
    mergeStalled: this.gauge('sluice_merge_stalled', 'Whether commits wait, and get no merge.', 'dataset'),
    mergeHold: this.gauge('sluice_merge_hold', 'Why merges are parked or waiting.', 'dataset', 'state', 'code'),
    level: this.gauge('sluice_topic_level', "The topic's level in the fair queue; 0 is the best.", 'worker', 'topic'),
    used: this.gauge('sluice_buffer_bytes', 'The part of bufferMemory in use.', 'worker', 'stage'),
    limit: this.gauge('sluice_buffer_limit_bytes', "The stage's share of bufferMemory.", 'worker', 'stage'),
    assigned: this.gauge('sluice_assigned_partitions', 'Partitions that the worker reads.', 'worker'),
    inGroup: this.gauge('sluice_worker_in_group', 'Whether the worker is in touch with its Kafka group.', 'worker'),
    ready: this.gauge('sluice_ready', 'Whether /readyz answers 200.'),
    resident: this.gauge('process_resident_memory_bytes', 'Resident memory of all threads.'),
    start: this.gauge('process_start_time_seconds', 'When the process started.'),
  }

  committed(dataset: string, commit: CommitReport): void {
    this.introduce(dataset)
    for (const tally of TALLIES) this.counters[tally].inc({ dataset }, commit[tally])
    for (const [cause, count] of Object.entries(commit.causes)) this.counters.letters.inc({ dataset, cause }, count)
    this.commitTime.observe({ dataset }, commit.ms / 1000)
    this.lastCommit.setToCurrentTime({ dataset })
  }

  rolledBack(dataset: string, code: string): void {
    this.counters.rollbacks.inc({ dataset, code })
  }

  merged(dataset: string, ms: number): void {
    this.mergeTime.observe({ dataset }, ms / 1000)
  }

  workerDied(): void {
    this.counters.deaths.inc()
  }

  /** In Prometheus's text format. */
  render(members: (MemberState | undefined)[], isReady: boolean): Promise<string> {
    const { gauges, counters } = this
    for (const gauge of Object.values(gauges)) gauge.reset()
    for (const [index, member] of members.entries()) {
      const worker = index + 1
      gauges.inGroup.set({ worker }, Number(member?.isInGroup ?? false))
      const assigned = new Set(member?.tables.flatMap(({ partitions }) => partitions.map(partitionKey)))
      gauges.assigned.set({ worker }, assigned.size)
      for (const table of member?.tables ?? []) this.setTable(table, worker)
      for (const current of member?.currents ?? []) this.setCurrent(current)
      for (const { stage, used, limit } of member?.memory ?? []) {
        gauges.used.set({ worker, stage }, used)
        gauges.limit.set({ worker, stage }, limit)
      }
    }
    const { unread, missingTopics } = elsewhereOf(members)
    for (const { dataset, topic, partition, lag } of unread) {
      gauges.stalled.inc({ dataset })
      this.setLag({ dataset, topic, partition }, lag)
    }
    for (const { dataset } of missingTopics) gauges.missing.inc({ dataset })
    gauges.ready.set(Number(isReady))
    // prom-client's own process metrics would wake an idle process a hundred times a second.
    gauges.resident.set(process.memoryUsage.rss())
    gauges.start.set(performance.timeOrigin / 1000)
    const { user, system } = process.cpuUsage()
    counters.cpu.reset()
    counters.cpu.inc((user + system) / 1e6)
    return this.registry.metrics()
  }

  private setTable({ name: dataset, partitions, hold: tableHold }: TableState, worker: number): void {
    const { gauges } = this
    this.introduce(dataset)
    gauges.missing.inc({ dataset }, 0)
    if (tableHold) gauges.hold.set({ dataset, ...holdLabels(tableHold) }, 1)
    for (const { topic, partition, level, lag, hold, isStalled } of partitions) {
      const labels = { dataset, topic, partition }
      const isParked = Boolean(hold?.isParked || tableHold?.isParked)
      gauges.parked.inc({ dataset }, Number(isParked))
      gauges.waiting.inc({ dataset }, Number(!isParked && Boolean(hold ?? tableHold)))
      gauges.stalled.inc({ dataset }, Number(isStalled))
      gauges.level.set({ worker, topic }, level)
      if (hold) gauges.hold.set({ ...labels, ...holdLabels(hold) }, 1)
      if (lag) this.setLag(labels, lag)
    }
  }

  private setCurrent({ dataset, lagSeconds, isStalled, hold }: CurrentState): void {
    const { gauges } = this
    if (lagSeconds !== undefined) gauges.mergeLag.set({ dataset }, lagSeconds)
    gauges.mergeStalled.set({ dataset }, Number(isStalled))
    if (hold) gauges.mergeHold.set({ dataset, ...holdLabels(hold) }, 1)
  }

  private setLag(labels: Record<string, string | number>, { offsets, seconds }: UnreadPartition['lag']): void {
    this.gauges.lagOffsets.set(labels, offsets)
    this.gauges.lagSeconds.set(labels, seconds)
  }

  /** Prometheus sees no increase in a counter that appears with its first count. */
  private introduce(dataset: string): void {
    if (this.datasets.has(dataset)) return
    this.datasets.add(dataset)
    for (const tally of TALLIES) this.counters[tally].inc({ dataset }, 0)
    for (const cause of CAUSE_CODES) this.counters.letters.inc({ dataset, cause }, 0)
    for (const code of ROLLBACK_CODES) this.counters.rollbacks.inc({ dataset, code }, 0)
    this.commitTime.zero({ dataset })
  }

  private counter(name: string, help: string, ...labelNames: string[]) {
    return new Counter({ name, help, labelNames, registers: [this.registry] })
  }

  private duration(name: string, help: string) {
    return new Histogram({ name, help, labelNames: ['dataset'], buckets: COMMIT_BUCKETS, registers: [this.registry] })
  }

  private gauge(name: string, help: string, ...labelNames: string[]) {
    return new Gauge({ name, help, labelNames, registers: [this.registry] })
  }
}

const holdLabels = ({ isParked, code }: HoldState) => ({ state: isParked ? 'parked' : 'waiting', code })
