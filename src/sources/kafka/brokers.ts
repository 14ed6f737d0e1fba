import { within } from '../../core/concurrency.ts'
import { ConfigError, SluiceError } from '../../core/errors.ts'
import { foreseen, KafkaError } from './failures.ts'
import type { Broker } from './metadata-request.ts'
import { freshest, lists, mayPrecede, type Verdict, type View } from './views.ts'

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
  private verdict: Verdict | undefined
  /** Those that failed, or were late, when last asked. They are asked last, and not waited for. */
  private readonly silent = new Set<string>()
  private turn = 0

  constructor(private readonly seeds: string[]) {}

  /** The members of the cluster. One that has lost its controller is not among them. */
  get listed(): readonly Broker[] {
    return this.verdict?.view.brokers ?? []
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
  async compare(look: Look): Promise<Verdict> {
    const round = new Round(look, this.silent)
    const known = this.known()
    // A lone seed is one of the listed brokers, perhaps by another name. Several may know what those do not.
    const regulars = this.verdict && this.seeds.length === 1 ? this.members() : known
    await round.ask(regulars.slice(0, PANEL))
    if (round.views.length === 0) await round.ask(known)
    if (round.views.length === 0) throw joined(round.failures)

    const named = [...new Set(round.views.flatMap(({ brokers }) => spread(brokers, this.turn)))]
    const heard = named.filter((address) => round.heard(address))
    const further = this.silentLast(named.filter((address) => !round.asked(address)))
    await round.ask(further.slice(0, Math.max(PANEL - heard.length, 0)))
    this.turn++
    return this.judge(round)
  }

  private judge(round: Round): Verdict {
    const [fresh, former] = [freshest(round.views), this.verdict]
    const { address, brokers } = fresh.view
    this.witnesses = brokers.filter((broker) => round.heard(broker.address)).length
    const isAlone = brokers.length > 1 && this.witnesses < 2
    const others = brokers.map((broker) => broker.address).filter((other) => !round.heard(other))
    this.doubt = isAlone
      ? `only broker ${address} answers, and it may be cut off from its cluster; no answer from ${others.join(', ')}`
      : undefined
    // One broker's view never goes back in time, unless the cluster does. So only the broker that was believed may take
    // its word back, for as long as it is a member.
    const source = former?.view.address ?? ''
    const stands = former && !round.heard(source) && lists(fresh.view, source) && mayPrecede(fresh.view, former.view)
    this.verdict = stands ? former : fresh
    return this.verdict
  }

  /** The one that is believed comes first. */
  private members(): string[] {
    if (!this.verdict) return []
    return [...new Set([this.verdict.view.address, ...this.silentLast(spread(this.listed, this.turn))])]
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

/** Each turn starts at another broker. One of each rack comes first, as a rack tends to be cut off as a whole. */
function spread(brokers: readonly Broker[], turn: number): string[] {
  const rotated = brokers.map((_, index) => brokers[(index + turn) % brokers.length])
  const firsts = rotated.filter(({ rack }, index) => rotated.findIndex((other) => other.rack === rack) === index)
  return [...new Set([...firsts, ...rotated])].map(({ address }) => address)
}

function joined(failures: SluiceError[]): SluiceError {
  if (failures.every((failure) => failure instanceof ConfigError)) return failures[0]
  return new KafkaError([...new Set(failures.map(({ reason }) => reason))].join('; '))
}
