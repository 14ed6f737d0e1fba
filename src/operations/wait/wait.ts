import type { Config } from '../../config/load.ts'
import { systemClock as clock, sleep } from '../../core/clock.ts'
import { aborted } from '../../core/concurrency.ts'
import {
  ConfigError,
  type ErrorCode,
  messageOf,
  NeedsAttentionError,
  problemOf,
  SluiceError,
} from '../../core/errors.ts'
import { type Lake, openLake } from '../../lake/lake.ts'
import { partitionKey } from '../../table/positions.ts'
import {
  type Broker,
  chooseDatasets,
  isChosen,
  type PartitionFilter,
  type Scope,
  topicsOf,
  withBroker,
} from '../scope.ts'
import { Arrival, type PendingPartition, WAIT_POLL } from './arrival.ts'

const NAMED = 5
const OUTAGE_POLL = 1000
const OUTAGES: ErrorCode[] = ['SOURCE_FAILED', 'STORE_FAILED']

export interface WaitOptions extends Scope, PartitionFilter {
  /** Milliseconds since 1970. Events of exactly this time count. A time to come is first waited for. */
  through: number
  /** Milliseconds after which it rejects. Default: none. */
  timeout?: number
  /** Rejects with `NeedsAttentionError` if one of those events is a dead letter, or a topic of the config is missing. */
  strict?: boolean
  signal?: AbortSignal
  onProgress?(pending: PendingPartition[]): void
}

export interface WaitReport {
  through: string
  datasets: string[]
  partitions: number
  /** Topics of the config that Kafka does not have, and that were therefore not waited for. */
  missingTopics: string[]
}

/**
 * Resolves when every event up to a time has landed, whichever process lands it. Rejects with `NeedsAttentionError`
 * if a partition that it waits for is parked.
 */
export async function waitThrough(config: Config, options: WaitOptions): Promise<WaitReport> {
  const { timeout } = options
  const through = new Date(options.through).toJSON()
  if (!through) throw new ConfigError('--through: must be a time')
  const ending = new AbortController()
  const signal = AbortSignal.any([ending.signal, options.signal ?? []].flat())
  const state = { awaits: 'Kafka and the store to answer' }
  const giveUp = () =>
    ending.abort(
      new SluiceError('TIMED_OUT', `not complete through ${through} in time; still waiting for ${state.awaits}`),
    )
  const cancel = timeout === undefined ? undefined : clock.after(timeout, giveUp)
  try {
    const lake = await openLake(config, { log: options.log })
    return await withBroker(lake, options, (broker) =>
      Promise.race([
        follow(lake, { ...options, signal }, broker, state).then((done) => ({ through, ...done })),
        aborted(signal).then(() => Promise.reject(signal.reason)),
      ]),
    )
  } finally {
    cancel?.()
    ending.abort()
  }
}

/** @param state is kept up to date with what it is waiting for */
async function follow(lake: Lake, options: WaitOptions, broker: Broker, state: { awaits: string }) {
  const { through, signal } = options
  const pause = (ms: number) => sleep(clock, ms, signal).then(() => signal?.throwIfAborted())
  async function choose() {
    const missing = options.strict ? await missingTopics(lake.config, options, broker) : []
    if (missing.length > 0) throw new NeedsAttentionError(`Kafka lacks topics of the config: ${missing.join(', ')}`)
    return chooseDatasets(lake, options, broker)
  }
  // A mistake fails now. An outage that comes later is waited out.
  await choose()
  state.awaits = 'that time to come'
  while (clock.now() <= through) await pause(through + 1 - clock.now())

  async function throughOutages<T>(work: () => Promise<T>): Promise<T> {
    for (; ; await pause(OUTAGE_POLL)) {
      try {
        return await work()
      } catch (error) {
        if (!OUTAGES.includes(problemOf(error).code) || error instanceof NeedsAttentionError || signal?.aborted)
          throw error
        state.awaits = `an outage to end: ${messageOf(error)}`
        options.log?.warn({ reason: messageOf(error) }, 'cannot tell how far the tables are')
      }
    }
  }

  const chosen = await throughOutages(choose)
  const awaited = chosen.map(({ sources }) => sources.filter((source) => isChosen(options, source)))
  const arrivals = chosen.map(({ dataset }, at) => new Arrival(dataset, awaited[at], Math.floor(through) + 1, signal))
  async function look(): Promise<PendingPartition[]> {
    const current = new Map((await broker.partitions()).map((source) => [partitionKey(source), source]))
    const pending = []
    for (const arrival of arrivals) pending.push(await arrival.pending(current))
    return pending.flat()
  }
  for (; ; await pause(WAIT_POLL)) {
    const pending = await throughOutages(look)
    if (pending.length === 0) break
    options.onProgress?.(pending)
    state.awaits = describePending(pending)
  }
  state.awaits = "rows to reach their records' tables"
  for (const arrival of arrivals) await throughOutages(() => arrival.delivered())

  const filter = { topic: options.topic, partition: options.partition }
  for (const arrival of options.strict ? arrivals : []) await throughOutages(() => arrival.assertNoLetters(filter))
  return {
    datasets: chosen.map(({ dataset }) => dataset.name),
    partitions: awaited.flat().length,
    missingTopics: await throughOutages(() => missingTopics(lake.config, options, broker)),
  }
}

async function missingTopics({ datasets }: Config, { dataset, topic }: WaitOptions, broker: Broker): Promise<string[]> {
  const existing = topicsOf(await broker.partitions())
  const names = datasets
    .filter(({ name }) => name === (dataset ?? name))
    .flatMap(({ topics }) => topics.map(({ name }) => name))
  return names.filter((name) => name === (topic ?? name) && !existing.includes(name))
}

export function describePending(pending: PendingPartition[]): string {
  const named = pending
    .slice(0, NAMED)
    .map((each) => `${each.topic}/${each.partition} (at ${each.offset} of ${each.goal})`)
  return `${named.join(', ')}${pending.length > NAMED ? ` and ${pending.length - NAMED} more` : ''}`
}
