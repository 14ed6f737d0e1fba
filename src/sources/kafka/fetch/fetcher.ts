import { type Capacity, soleCapacity } from '../../../core/capacity/capacity.ts'
import type { Cluster } from '../cluster.ts'
import { foreseen } from '../failures.ts'
import {
  type Fetched,
  type FetchedPartition,
  type FetchOptions,
  fetchKey,
  fetchRequest,
  type PartitionFetch,
} from '../protocol/fetch-request.ts'
import type { Lease } from '../protocol/lease.ts'
import type { Link } from '../protocol/link.ts'
import { ReadMemory } from './read-memory.ts'

/**
 * A broker answers each connection in order, so each kind has its own: large replies for partitions that are behind, a
 * long poll for those that are caught up, and a quick look for those of which neither is known.
 */
export type FetchKind = 'backlog' | 'tail' | 'probe'

/** Where fetches go, and how. */
interface Route {
  address: string
  kind: FetchKind
  rack: string | undefined
}

/** An isolated broker answers polls with nothing and no error, so the leaders are looked up again at intervals. */
const LEADER_CHECK_INTERVAL = 10_000
/** A poll that comes back empty is followed by one twice as long, as each costs time for every partition in it. */
const SHORTEST_POLL = 500
const LONGEST_POLL = 4000
/** The least time from one poll to the next, which keeps a steady trickle from costing a request for each event. */
const POLL_INTERVAL = 40

function limitsOf(kind: FetchKind, replyBytes: number, maxWait: number): FetchOptions {
  // Short of a power of two, so that the reply with its headers fits a pooled buffer of that size.
  const maxBytes = (replyBytes * 63) / 64 / (kind === 'backlog' ? 1 : 8)
  return kind === 'tail' ? { maxWait, minBytes: 1, maxBytes } : { maxWait: 0, minBytes: 0, maxBytes }
}

export interface FetchReply extends Pick<Fetched, 'checkedEpoch' | 'checkedTopicId'> {
  partition: FetchedPartition
  /** Holds the records. It is released after the call unless it is retained. */
  frame: Lease
  /** Other partitions got records, so this one may have been left no room. */
  crowdedOut: boolean
  /** By `performance.now`. */
  sentAt: number
  /** Where the next reader of the partition waits. One that stops there shares its fetches from then on. */
  meetAt: number
}

/** Gets exactly one call for each time it is queued. */
export interface FetchClient {
  /** When it last got records. Only a request's first partition is sure of a batch, so the longest waiting goes first. */
  readonly servedAt: number
  fetched(reply: FetchReply): void
  fetchFailed(): void
  /** The fetch met a bug. */
  fail(error: unknown): void
}

/** One partition's part of a request, and the clients that wait at its place. */
interface Shared {
  fetch: PartitionFetch
  clients: FetchClient[]
}

const clientsOf = (request: Map<string, Shared>) => [...request.values()].flatMap(({ clients }) => clients)

/** Adds the client to a request that asks for the partition at the very same place, if this one does. */
function join(request: Map<string, Shared>, client: FetchClient, { offset, lastEpoch, ...fetch }: PartitionFetch) {
  const shared = request.get(fetchKey(fetch))
  const isSame = shared?.fetch.offset === offset && shared.fetch.lastEpoch === lastEpoch
  return isSame && shared.fetch.topicId === fetch.topicId && shared.clients.push(client) > 0
}

/** The fetch loop on one connection: each request serves all the partitions that wait. */
class Fetcher {
  private readonly waiting = new Map<FetchClient, PartitionFetch>()
  private readonly link: Link
  private running = false
  /** The request that is under way, by `fetchKey`. */
  private inFlight: Map<string, Shared> | undefined
  private sentAt = -Infinity
  private pollTime = SHORTEST_POLL
  private handOver: NodeJS.Timeout | undefined

  constructor(
    private readonly cluster: Cluster,
    private readonly fetchers: Fetchers,
    private readonly route: Route,
  ) {
    this.link = cluster.link(route.address, `${route.kind} ${route.rack ?? ''}`)
  }

  queue(client: FetchClient, fetch: PartitionFetch): void {
    if (this.inFlight && join(this.inFlight, client, fetch)) return
    this.waiting.set(client, fetch)
    if (!this.running) void this.run()
    else if (this.route.kind === 'tail' && this.inFlight)
      this.handOver ??= setTimeout(this.probeLatecomers, POLL_INTERVAL)
  }

  /** A poll that is under way cannot take more partitions, and may last long. */
  private readonly probeLatecomers = (): void => {
    this.handOver = undefined
    for (const [client, fetch] of this.waiting) this.fetchers.for({ ...this.route, kind: 'probe' }).queue(client, fetch)
    this.waiting.clear()
  }

  private async run(): Promise<void> {
    const { cluster } = this
    const { kind } = this.route
    const { memory } = this.fetchers
    this.running = true
    while (this.waiting.size > 0 && !cluster.stopped.aborted) {
      // A poll waits for more readers to join it. A backlog's fetch goes out at once, to overlap with decoding.
      if (kind === 'tail') await cluster.pause(this.sentAt + POLL_INTERVAL - performance.now())
      const release = await (kind === 'backlog' ? memory.reserveReply() : memory.admitSmallReply())
      this.sentAt = performance.now()
      if (kind === 'tail' && this.sentAt - cluster.lookedAt > LEADER_CHECK_INTERVAL) {
        cluster.refresh().catch(() => {}) // The cluster reports its own failures.
      }
      const taken = this.takeWaiting()
      const throttle = await this.fetch(taken).catch((bug) => {
        for (const client of clientsOf(taken)) client.fail(bug)
        return 0
      })
      release?.()
      if (throttle > 0) await cluster.pause(throttle)
    }
    this.running = false
  }

  /**
   * The broker fills its reply in the order of the request. A request can name a partition only once, so readers of
   * one partition at different places take turns.
   */
  private takeWaiting(): Map<string, Shared> {
    const taken = new Map<string, Shared>()
    for (const [client, fetch] of this.waiting) {
      const key = fetchKey(fetch)
      if (!taken.has(key)) taken.set(key, { fetch, clients: [client] })
      else if (!join(taken, client, fetch)) continue
      this.waiting.delete(client)
    }
    const byWait = [...taken].sort(([, a], [, b]) => a.clients[0].servedAt - b.clients[0].servedAt)
    const isBacklog = this.route.kind === 'backlog'
    return new Map(isBacklog ? this.fetchers.turns.order(byWait, ([, { fetch }]) => fetch.topic) : byWait)
  }

  /** For each partition of the request, the nearest offset ahead at which another of its readers waits. */
  private meetingPlaces(taken: Map<string, Shared>): Map<string, number> {
    const places = new Map<string, number>()
    for (const fetch of this.waiting.values()) {
      const key = fetchKey(fetch)
      const isAhead = fetch.offset > (taken.get(key)?.fetch.offset ?? Infinity)
      if (isAhead) places.set(key, Math.min(fetch.offset, places.get(key) ?? Infinity))
    }
    return places
  }

  /** Returns the milliseconds for which the broker's quota asks us to hold off. */
  private async fetch(taken: Map<string, Shared>): Promise<number> {
    const { troubles } = this.cluster
    const activity = `fetch from broker ${this.link.address}`
    const answer = await this.send(taken).catch((error) => troubles.report(activity, foreseen(error)))
    if (!answer) {
      for (const client of clientsOf(taken)) client.fetchFailed()
      return 0
    }
    troubles.clear(activity)
    const { frame } = answer
    const { partitions, throttle, checkedEpoch, checkedTopicId } = answer.reply
    const served = [...partitions.values()].filter(({ records }) => records.length > 0)
    this.pollTime = served.length > 0 ? SHORTEST_POLL : Math.min(this.pollTime * 2, LONGEST_POLL)
    try {
      const places = this.meetingPlaces(taken)
      for (const [key, { clients }] of taken) {
        const partition = partitions.get(key)
        const crowdedOut = served.some((other) => other !== partition)
        const reply = { frame, crowdedOut, checkedEpoch, checkedTopicId, sentAt: this.sentAt }
        for (const client of clients) {
          if (partition) client.fetched({ ...reply, partition, meetAt: places.get(key) ?? Infinity })
          else client.fetchFailed() // A broker that throttles leaves partitions out.
        }
      }
    } finally {
      frame.release()
    }
    return throttle
  }

  private async send(taken: Map<string, Shared>): Promise<{ reply: Fetched; frame: Lease }> {
    const { memory } = this.fetchers
    const { kind, rack } = this.route
    const fetches = Array.from(taken.values(), ({ fetch }) => fetch)
    const request = fetchRequest(fetches, { ...limitsOf(kind, memory.replyBytes, this.pollTime), rack })
    let room: Promise<() => void> | undefined
    this.inFlight = taken
    try {
      const { reply, frame } = await this.link.send(request, (size) => {
        if (size > memory.replyBytes) room = memory.reserveOversized(size)
        return room
      })
      // In one step, so that the reply is counted once throughout.
      const giveBack = await room
      room = undefined
      giveBack?.()
      return { reply, frame: memory.count(frame) }
    } finally {
      void room?.then((giveBack) => giveBack())
      this.inFlight = undefined
      clearTimeout(this.handOver)
      this.handOver = undefined
    }
  }
}

/** The fetchers of one source, and what they share. */
export class Fetchers {
  readonly memory: ReadMemory
  readonly turns: Capacity['turns']
  private readonly fetchers = new Map<string, Fetcher>()

  constructor(
    private readonly cluster: Cluster,
    { memory, turns } = soleCapacity(),
  ) {
    this.memory = new ReadMemory(memory, cluster.pool)
    this.turns = turns
  }

  for(route: Route): Fetcher {
    const key = `${route.kind} ${route.address} ${route.rack}`
    const fetcher = this.fetchers.get(key) ?? new Fetcher(this.cluster, this, route)
    this.fetchers.set(key, fetcher)
    return fetcher
  }
}
