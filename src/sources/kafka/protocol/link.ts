import { ConfigError, messageOf } from '../../../core/errors.ts'
import { KafkaError, RefusalError } from '../failures.ts'
import type { Address, ReplyGate } from './frame-socket.ts'
import { type Calls, callVersions, explainDenial, Session, type SessionOptions } from './kafkajs-internals.ts'
import type { Lease } from './lease.ts'
import { explainSignIn } from './sasl.ts'
import { APIS, type ApiName, decodeReply, encodeRequest, type Request, type Versions } from './wire.ts'

const REQUEST_TIMEOUT = 30_000
const DEFAULT_PORT = 9092
const NEEDED_APIS = ['Metadata', 'Fetch', 'ListOffsets'] as const

export function parseAddress(text: string): Address {
  const [, host, port] = /^\[?(.*?)\]?(?::(\d+))?$/s.exec(text.trim()) as string[]
  return { host, port: port ? Number(port) : DEFAULT_PORT }
}

export function formatAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`
}

/**
 * A connection to one broker that is made when needed, and made anew after it fails. A broker answers in order.
 * Requests reject with a `KafkaError`, or with a `ConfigError` if the broker shares no version of one with Sluice.
 */
export class Link {
  private session: Session | undefined
  private closed = false

  constructor(
    readonly address: string,
    private readonly options: SessionOptions,
  ) {}

  /** `wait` is how long the broker may hold the request on purpose. */
  async call<Name extends keyof Calls>(name: Name, request: Parameters<Calls[Name]>[0], wait = 0) {
    const session = await this.connect()
    this.negotiate(session, name, callVersions(name))
    return this.timed(session, REQUEST_TIMEOUT + wait, () => session.call(name, request))
  }

  /** For a reply that keeps nothing of its frame. */
  async ask<Reply>(request: Request<Reply>): Promise<Reply> {
    const { reply, frame } = await this.send(request)
    frame.release()
    return reply
  }

  /** The caller releases the frame. */
  async send<Reply>(request: Request<Reply>, gate?: ReplyGate): Promise<{ reply: Reply; frame: Lease }> {
    const { api, newest = APIS[api].newest } = request
    const session = await this.connect()
    const version = this.negotiate(session, api, { ...APIS[api], newest })
    const body = encodeRequest(request, version)
    const frame = await this.timed(session, REQUEST_TIMEOUT, (excuse) =>
      session.send(api, version, body, gate && ((size) => excuse(gate(size)))),
    )
    return { reply: decodeReply(request, version, frame.bytes), frame }
  }

  async offers(api: ApiName): Promise<boolean> {
    return sharedVersion(APIS[api], (await this.connect()).offered(api)) !== undefined
  }

  close(): void {
    this.closed = true
    this.session?.end(new Error('the connection was closed'))
  }

  private async connect(): Promise<Session> {
    if (this.closed) throw new KafkaError(`Kafka broker ${this.address}: the connection was closed`)
    if (!this.session || this.session.ended) this.session = new Session(parseAddress(this.address), this.options)
    const { session } = this
    await this.timed(session, REQUEST_TIMEOUT, () => session.ready.catch((error) => this.fail(session, error)))
    // Whatever is asked first, so that no command calls a broker fine that cannot be read.
    for (const api of NEEDED_APIS) this.negotiate(session, api, APIS[api])
    return session
  }

  private negotiate(session: Session, api: ApiName | keyof Calls, ours: Versions): number {
    const theirs = session.offered(api)
    const version = sharedVersion(ours, theirs)
    if (version !== undefined) return version
    const offer = theirs ? `versions ${theirs.oldest} to ${theirs.newest}` : 'no version'
    const advice = theirs && theirs.oldest > ours.newest ? 'it needs a newer Sluice' : 'Kafka 1.0 or newer is needed'
    const mismatch = `it offers ${offer} of the ${api} request, and Sluice speaks ${ours.oldest} to ${ours.newest}`
    throw new ConfigError(`kafka.brokers: cannot use broker ${this.address}: ${mismatch}; ${advice}`)
  }

  /** @param work may excuse a wait that is not the broker's doing, after which the time starts anew */
  private async timed<T>(session: Session, timeout: number, work: (excuse: Excuse) => Promise<T>): Promise<T> {
    let isExcused = false
    const timer = setTimeout(() => isExcused || session.end(new Error(`no answer in ${timeout} ms`)), timeout)
    const excuse: Excuse = (wait) => {
      isExcused = wait !== undefined
      return wait?.then(() => {
        isExcused = false
        timer.refresh()
      })
    }
    try {
      return await work(excuse)
    } catch (error) {
      throw this.refusalIn(error) ?? this.fail(session, error)
    } finally {
      clearTimeout(timer)
    }
  }

  /** An error code that is not about signing in is an answer, so the connection is sound. */
  private refusalIn(error: unknown): RefusalError | undefined {
    if (!(error instanceof Error) || explainSignIn(error, this.options.security.sasl)) return undefined
    const { type, memberId } = error as { type?: string; memberId?: string }
    if (type === undefined && memberId === undefined) return undefined
    return new RefusalError(explainDenial(`${type}`) ?? error.message, type, memberId)
  }

  private fail(session: Session, error: unknown): never {
    session.end(new Error(explainSignIn(error, this.options.security.sasl) ?? messageOf(error)))
    throw new KafkaError(`Kafka broker ${this.address}: ${messageOf(session.ended)}`)
  }
}

/** The newest version that both sides speak. */
function sharedVersion(ours: Versions, theirs: Versions | undefined): number | undefined {
  const version = Math.min(ours.newest, theirs?.newest ?? -1)
  return theirs && version >= Math.max(ours.oldest, theirs.oldest) ? version : undefined
}

type Excuse = (wait: Promise<unknown> | undefined) => Promise<void> | undefined
