import { setMaxListeners } from 'node:events'
import { BufferPool } from '../../core/buffer-pool.ts'
import { sleep, systemClock } from '../../core/clock.ts'
import { Mutex } from '../../core/concurrency.ts'
import type { Log } from '../../core/log.ts'
import { type Believed, Brokers } from './brokers.ts'
import { foreseen, KafkaError, Troubles } from './failures.ts'
import { errorName } from './protocol/kafkajs-internals.ts'
import { Link } from './protocol/link.ts'
import { metadataRequest, type TopicMetadata } from './protocol/metadata-request.ts'
import { OffsetLister } from './protocol/offset-requests.ts'
import type { Security } from './protocol/sasl.ts'

const UNKNOWN_TOPIC = 3

export interface ClusterOptions {
  /** As `host:port`. */
  brokers: string[]
  topics: string[]
  /** Kafka's internal topics never match. */
  topicPatterns?: { include: RegExp; exclude?: RegExp[] }[]
  /** Default: no TLS and no sign-in. */
  security?: Security
  /** Default: `sluice`. */
  clientId?: string
  /** Lets a leader name a replica in this rack to read from. */
  rack?: string
  log: Log
}

/** The brokers, the links to them, and what they last said about the subscribed topics. */
export class Cluster {
  readonly pool = new BufferPool()
  readonly troubles: Troubles
  readonly brokers: Brokers
  readonly log: Log
  readonly rack: string | undefined
  /** The subscribed topics that exist. */
  topics = new Map<string, TopicMetadata>()
  /** When the last look for `topics` began, by `performance.now`. */
  lookedAt = -Infinity
  private readonly stopping = new AbortController()
  private readonly links = new Map<string, Link>()
  private readonly listers = new Map<string, OffsetLister>()
  private readonly missing = new Set<string>()
  private readonly refused = new Map<string, string>()
  private readonly refreshes = new Mutex()
  private nextRefresh: Promise<void> | undefined

  constructor(
    private readonly options: ClusterOptions,
    private readonly refreshed: () => void,
  ) {
    this.brokers = new Brokers(options.brokers)
    this.log = options.log
    this.rack = options.rack
    this.troubles = new Troubles(this.log, this.stopped)
    setMaxListeners(0, this.stopped)
  }

  get stopped(): AbortSignal {
    return this.stopping.signal
  }

  /** Ends early when the cluster is closed. */
  pause(ms: number): Promise<void> {
    return sleep(systemClock, ms, this.stopped)
  }

  /** Each purpose has its own connection, so that a request that the broker holds delays no other. */
  link(address: string, purpose = 'queries'): Link {
    const key = `${purpose} ${address}`
    const link = this.links.get(key) ?? this.newLink(address)
    this.links.set(key, link)
    if (this.stopped.aborted) link.close()
    return link
  }

  offsetLister(address: string): OffsetLister {
    const lister = this.listers.get(address) ?? new OffsetLister(this.link(address))
    this.listers.set(address, lister)
    return lister
  }

  /** A link that outlives `close`. The caller closes it. */
  newLink(address: string): Link {
    const { security = {}, clientId = 'sluice' } = this.options
    return new Link(address, { pool: this.pool, log: this.log, security, clientId })
  }

  /** Throws if `topics` lacks one only because the brokers would not describe it, or disagree. */
  requireTopics(): void {
    for (const [topic, reason] of this.refused) {
      if (!this.topics.has(topic)) throw new KafkaError(`cannot look up topic ${topic}: ${reason}`)
    }
  }

  /** Tries the brokers in turn until one answers. */
  askAny<T>(ask: (link: Link) => Promise<T>): Promise<T> {
    return this.brokers.askAny((address) => ask(this.link(address)))
  }

  /** Resolves with `topics` as of some time after the call. Calls that wait together share a request. */
  refresh(): Promise<void> {
    this.nextRefresh ??= this.refreshes.run(() => {
      this.nextRefresh = undefined
      return this.load()
    })
    return this.nextRefresh
  }

  /** Subscribed or not, but without Kafka's internal ones. */
  async allTopicNames(): Promise<string[]> {
    const { topics } = await this.askAny((link) => link.ask(metadataRequest(null)))
    return topics.filter(({ internal }) => !internal).map(({ name }) => name)
  }

  close(): void {
    this.stopping.abort()
    for (const link of this.links.values()) link.close()
  }

  private async load(): Promise<void> {
    const { topics, topicPatterns = [] } = this.options
    const request = metadataRequest(topicPatterns.length > 0 ? null : topics)
    const look = async (address: string) => {
      const { brokers, topics } = await this.link(address).ask(request)
      const subscribed = topics.filter((topic) => this.isSubscribed(topic) && topic.error !== UNKNOWN_TOPIC)
      return { address, brokers, topics: new Map(subscribed.map((topic) => [topic.name, topic])) }
    }
    this.lookedAt = performance.now()
    const believed = await this.brokers.compare(look).catch((error) => {
      this.troubles.report('reach Kafka', foreseen(error))
      throw error
    })
    this.troubles.clear('reach Kafka')
    this.update(believed)
    this.refreshed()
  }

  private update({ view, disputed }: Believed): void {
    const before = this.topics
    this.topics = new Map()
    this.refused.clear()
    for (const name of new Set([...view.topics.keys(), ...this.options.topics])) {
      const topic = view.topics.get(name)
      const activity = `look up topic ${name}`
      const doubt = topic ? undefined : this.brokers.doubt
      const refusal = topic?.error
        ? errorName(topic.error)
        : disputed.has(name)
          ? 'the brokers differ on its id'
          : doubt
      if (refusal) {
        const known = before.get(name)
        if (known) this.topics.set(name, known)
        this.refused.set(name, refusal)
        this.troubles.report(activity, refusal)
      } else if (topic) {
        this.topics.set(name, topic)
        this.missing.delete(name)
        this.troubles.clear(activity)
      } else if (!this.missing.has(name)) {
        this.missing.add(name)
        this.troubles.clear(activity)
        this.log.warn({ topic: name }, `topic ${name} does not exist; it will be read once it appears`)
      }
    }
  }

  private isSubscribed({ name, internal }: TopicMetadata): boolean {
    const { topics, topicPatterns = [] } = this.options
    // Unlike `test`, `search` keeps no state in a global pattern.
    const matches = (pattern: RegExp) => name.search(pattern) >= 0
    return (
      topics.includes(name) ||
      (!internal && topicPatterns.some(({ include, exclude }) => matches(include) && !exclude?.some(matches)))
    )
  }
}
