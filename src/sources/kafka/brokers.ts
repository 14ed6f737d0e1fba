import { within } from '../../core/concurrency.ts'
import { ConfigError, SluiceError } from '../../core/errors.ts'
import { isSameTopic } from '../../core/source.ts'
import { sumOf } from '../../core/sum.ts'
import { NO_EPOCH } from './batches/header.ts'
import { foreseen, KafkaError } from './failures.ts'
import type { Broker, TopicMetadata } from './protocol/metadata-request.ts'

// A broker that has lost its controller keeps answering with what it last heard: old leaders, old ends of logs, and topics
// that have since been deleted or recreated. Believing it would stall reading, or report a loss that never happened.
//
// So each look at the metadata asks up to three brokers, from different racks where possible, and believes the view that is
// furthest on: one with no older leader epoch than another, whose broker the others still list, and with the most partitions.
// A view that may be older than the last one replaces it only if the broker that gave the last one has answered again, or
// is no longer listed. While only one of several brokers answers, `doubt` is set, and the offsets of replicated partitions
// are refused rather than guessed.

/** What one broker says of the cluster. One that has lost its controller goes on saying what it last heard. */
export interface View {
  address: string
  brokers: Broker[]
  /** The subscribed topics that it knows. */
  topics: Map<string, TopicMetadata>
}

export interface Believed {
  view: View
  /** The topics to which an equally credible view gives another id. */
  disputed: Set<string>
}

export const lists = (view: View, address: string) => view.brokers.some((broker) => broker.address === address)

/** The view that is furthest on. Of equals, the first. */
function freshest(views: View[]): Believed {
  const current = preferring(views, (view) => !views.some((other) => hasOlderEpoch(view, other)))
  // The controller takes a broker that it does not hear from off the list, also where no epoch shows it.
  const members = preferring(current, ({ address }) => current.every((other) => lists(other, address)))
  const [view] = members.toSorted((a, b) => partitionCount(b) - partitionCount(a))
  const disputed = [...view.topics.values()].filter(({ name, id }) =>
    members.some(({ topics }) => !isSameTopic(id, topics.get(name)?.id ?? id)),
  )
  return { view, disputed: new Set(disputed.map(({ name }) => name)) }
}

/** Whether a view may be from before another: it has an older leader, or lacks one of the other's partitions. */
function mayPrecede(view: View, other: View): boolean {
  const lacks = ({ name, id, leaders }: TopicMetadata) => {
    const own = view.topics.get(name)
    return !own || !isSameTopic(own.id, id) || own.leaders.length < leaders.length
  }
  return hasOlderEpoch(view, other) || [...other.topics.values()].some(lacks)
}

function hasOlderEpoch(view: View, other: View): boolean {
  return [...view.topics.values()].some(({ name, id, leaders }) => {
    const same = other.topics.get(name)
    if (!same || !isSameTopic(id, same.id)) return false
    return leaders.some(({ epoch }, index) => epoch !== NO_EPOCH && epoch < (same.leaders[index]?.epoch ?? NO_EPOCH))
  })
}

const partitionCount = ({ topics }: View) => sumOf([...topics.values()], ({ leaders }) => leaders.length)

/** Those that pass the test, or all if none does. */
function preferring(views: View[], test: (view: View) => boolean): View[] {
  const passed = views.filter(test)
  return passed.length > 0 ? passed : views
}

/** How many brokers' views are compared. */
const PANEL = 3
/** How long the others are waited for, once one has answered. */
const GRACE = 5000

type Look = (address: string) => Promise<View>

/** Knows which brokers there are, and which of them to believe. */
export class Brokers {
  /** How many of the listed brokers answered the last time. */
  witnesses = 0
  /** Set while no second broker bears the view out, though there are others. */
  doubt: string | undefined
  private believed: Believed | undefined
  /** Those that failed, or were late, when last asked. They are asked last, and not waited for. */
  private readonly silent = new Set<string>()
  private turn = 0

  constructor(private readonly seeds: string[]) {}

  /** The members of the cluster. One that has lost its controller is not among them. */
  get listed(): readonly Broker[] {
    return this.believed?.view.brokers ?? []
  }

  /** Tries the brokers in turn until one answers. */
  async askAny<T>(ask: (address: string) => Promise<T>): Promise<T> {
    const failures: SluiceError[] = []
    for (const address of this.silentLast(this.known())) {
      try {
        return await ask(address)
      } catch (error) {
        failures.push(foreseen(error))
      }
    }
    throw joined(failures)
  }

  /** Gets the views of several brokers, and gives the one to believe. */
  async compare(look: Look): Promise<Believed> {
    const round = new Round(look, this.silent)
    const known = this.known()
    // A lone seed is a listed broker, perhaps by another name. Of several, one may know more than the listed ones.
    const regulars = this.believed && this.seeds.length === 1 ? this.members() : known
    await round.ask(regulars.slice(0, PANEL))
    if (round.views.length === 0) await round.ask(known)
    if (round.views.length === 0) throw joined(round.failures)

    const named = [...new Set(round.views.flatMap(({ brokers }) => spread(brokers, this.turn)))]
    const heard = named.filter((address) => round.heard(address))
    const further = this.silentLast(named.filter((address) => !round.asked(address)))
    await round.ask(further.slice(0, Math.max(PANEL - heard.length, 0)))
    this.turn++
    return this.believe(round)
  }

  private believe(round: Round): Believed {
    const [fresh, former] = [freshest(round.views), this.believed]
    const { address, brokers } = fresh.view
    this.witnesses = brokers.filter((broker) => round.heard(broker.address)).length
    const isAlone = brokers.length > 1 && this.witnesses < 2
    const others = brokers.map((broker) => broker.address).filter((other) => !round.heard(other))
    this.doubt = isAlone
      ? `only broker ${address} answers, and it may be cut off from its cluster; no answer from ${others.join(', ')}`
      : undefined
    // One broker's view goes back in time only if the whole cluster does, as when it is restored from a backup.
    const source = former?.view.address ?? ''
    const stands = former && !round.heard(source) && lists(fresh.view, source) && mayPrecede(fresh.view, former.view)
    this.believed = stands ? former : fresh
    return this.believed
  }

  /** The one that is believed comes first. */
  private members(): string[] {
    if (!this.believed) return []
    return [...new Set([this.believed.view.address, ...this.silentLast(spread(this.listed, this.turn))])]
  }

  private known(): string[] {
    return [...new Set([...this.members(), ...this.seeds])]
  }

  private silentLast(addresses: string[]): string[] {
    return addresses.toSorted((a, b) => Number(this.silent.has(a)) - Number(this.silent.has(b)))
  }
}

/** One asking of several brokers. */
class Round {
  readonly failures: SluiceError[] = []
  /** In the order of asking. */
  private readonly answers = new Map<string, View | undefined>()
  private bug: unknown

  constructor(
    private readonly look: Look,
    private readonly silent: Set<string>,
  ) {}

  get views(): View[] {
    return [...this.answers.values()].filter((view) => view !== undefined)
  }

  asked(address: string): boolean {
    return this.answers.has(address)
  }

  heard(address: string): boolean {
    return this.answers.get(address) !== undefined
  }

  async ask(addresses: string[]): Promise<void> {
    const calls = addresses
      .filter((address) => !this.asked(address))
      .map((address) => ({ isAwaited: !this.silent.has(address), done: this.hear(address) }))
    for (const pending = new Set(calls); this.views.length === 0 && pending.size > 0; ) {
      pending.delete(await Promise.race([...pending].map((call) => call.done.then(() => call))))
    }
    await within(GRACE, Promise.all(calls.map(({ isAwaited, done }) => isAwaited && done)), () => {})
    if (this.bug) throw this.bug
  }

  private async hear(address: string): Promise<void> {
    this.answers.set(address, undefined)
    this.silent.add(address)
    try {
      const view = await this.look(address)
      if (view.brokers.length === 0) throw new KafkaError(`Kafka broker ${address}: it has not heard from a controller`)
      this.answers.set(address, view)
      this.silent.delete(address)
    } catch (error) {
      if (error instanceof SluiceError) this.failures.push(error)
      else this.bug = error
    }
  }
}

/** Each turn starts at another broker. One of each rack comes first, as a rack tends to be isolated as a whole. */
function spread(brokers: readonly Broker[], turn: number): string[] {
  const rotated = brokers.map((_, index) => brokers[(index + turn) % brokers.length])
  const firsts = rotated.filter(({ rack }, index) => rotated.findIndex((other) => other.rack === rack) === index)
  return [...new Set([...firsts, ...rotated])].map(({ address }) => address)
}

function joined(failures: SluiceError[]): SluiceError {
  if (failures.every((failure) => failure instanceof ConfigError)) return failures[0]
  return new KafkaError([...new Set(failures.map(({ reason }) => reason))].join('; '))
}
