import { messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { BufferPool, Lease } from './buffer-pool.ts'
import type { Address } from './frame-socket.ts'
import { type Calls, explainDenial, type RawRequest, Session } from './kafkajs-internals.ts'
import { explainSignIn, type Security } from './sasl.ts'

const REQUEST_TIMEOUT = 30_000
const DEFAULT_PORT = 9092

export function parseAddress(text: string): Address {
  const [, host, port] = /^\[?(.*?)\]?(?::(\d+))?$/s.exec(text.trim()) as string[]
  return { host, port: port ? Number(port) : DEFAULT_PORT }
}

export function formatAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`
}

/** A connection to one broker that is made when needed, and made anew after it fails. A broker answers in order. */
export class Link {
  private session: Session | undefined
  private closed = false

  constructor(
    readonly address: string,
    private readonly pool: BufferPool,
    private readonly log: Log,
    private readonly security: Security,
  ) {}

  /** `wait` is how long the broker may hold the request on purpose. */
  call<Name extends keyof Calls>(name: Name, request: Parameters<Calls[Name]>[0], wait = 0) {
    return this.use((session) => session.call(name, request), wait)
  }

  send(request: RawRequest): Promise<Lease> {
    return this.use((session) => session.send(request), 0)
  }

  close(): void {
    this.closed = true
    this.session?.end(new Error('the connection was closed'))
  }

  private async use<T>(work: (session: Session) => Promise<T>, wait: number): Promise<T> {
    if (this.closed) throw new Error(`Kafka broker ${this.address}: the connection was closed`)
    if (!this.session || this.session.ended)
      this.session = new Session(parseAddress(this.address), this.pool, this.log, this.security)
    const { session } = this
    const timeout = REQUEST_TIMEOUT + wait
    const timer = setTimeout(() => session.end(new Error(`no answer in ${timeout} ms`)), timeout)
    let connected = false
    try {
      await session.ready
      connected = true
      return await work(session)
    } catch (error) {
      const refusal = explainSignIn(error, this.security.sasl)
      // Any other error code is an answer, so the connection is sound.
      if (connected && !refusal && error instanceof Error && ('type' in error || 'memberId' in error)) {
        if ('type' in error) error.message = explainDenial(`${error.type}`) ?? error.message
        throw error
      }
      session.end(new Error(refusal ?? messageOf(error)))
      throw new Error(`Kafka broker ${this.address}: ${messageOf(session.ended)}`)
    } finally {
      clearTimeout(timer)
    }
  }
}
