import { setTimeout } from 'node:timers/promises'
import { ConfigError, messageOf, SluiceError, StoreError } from '../core/errors.ts'
import { exponentialBackoff } from '../core/retry.ts'

/** A request's failure, in terms that all clouds share. */
export interface Failure {
  /** Absent if no reply came. */
  status?: number
  /** The cloud's name for the failure, or the socket's. */
  code?: string
  /** In the words of the server, or of the socket. Empty if those may hold a secret. */
  said: string
  advice?: string
  /** Whether the same request may succeed in a moment. */
  isPassing: boolean
  /** Milliseconds before which it will not. */
  leastPause?: number
  isBucketMissing?: boolean
}

/** The SDK's error is not kept as the cause, as it holds the signed request. */
export class RequestError extends StoreError {
  constructor(
    reason: string,
    readonly status: number | undefined,
    readonly cloudCode: string | undefined,
  ) {
    super(reason)
  }
}

export const RIGHTS_ADVICE = 'access is denied: docs/object-stores.md lists the rights that Sluice needs'

export const isPassingStatus = (status: number) => status === 408 || status === 429 || (status >= 500 && status !== 501)

export const firstLineOf = (error: unknown) => messageOf(error).split(/\r?\n/)[0] || 'no answer'

/** For the `catch` of a request. */
export const ifStatus =
  <Result>(status: number, handle: (error: RequestError) => Result) =>
  (error: unknown): Result => {
    if (error instanceof RequestError && error.status === status) return handle(error)
    throw error
  }

const backoff = exponentialBackoff({ initial: 50, attempts: 6, jitter: 0.5 })

/** Repeats a bucket's requests, takes up new credentials, and words failures. A `Session` is what signs with one set of them. */
export abstract class BucketClient<Session> {
  constructor(
    readonly url: string,
    /** As in `the S3 bucket lake`. */
    private readonly named: string,
  ) {}

  /** The same one as long as the credentials are. `refusal` is what the last one has just met. */
  protected abstract session(refusal?: Failure): Promise<Session>
  protected abstract failureOf(error: unknown): Failure
  /** They are taken out of what the server says. */
  protected abstract secretsOf(session: Session): Promise<(string | undefined)[]>

  /** Makes a request until it succeeds or is refused, a few times at most. It must be safe to repeat. */
  protected async repeat<T>(verb: string, key: string, send: (session: Session) => Promise<T>): Promise<T> {
    const action = `cannot ${verb} ${this.url}/${key}`
    const sessionAfter = (refusal?: Failure) =>
      this.session(refusal).catch((error) => {
        throw error instanceof SluiceError ? error : new StoreError(`${action}: ${firstLineOf(error)}`)
      })
    for (let tries = 1; ; tries++) {
      const session = await sessionAfter()
      try {
        return await send(session)
      } catch (error) {
        const failure = this.failureOf(error)
        const { status = 401, isPassing, leastPause = 0 } = failure
        const mayPass = isPassing || ([400, 401, 403].includes(status) && session !== (await sessionAfter(failure)))
        const pause = mayPass ? backoff.delay(tries) : null
        if (pause === null) throw await this.explain(action, failure, session)
        await setTimeout(leastPause + pause)
      }
    }
  }

  private async explain(action: string, failure: Failure, session: Session): Promise<Error> {
    if (failure.isBucketMissing) return new ConfigError(`${this.named} does not exist: create it, or correct the URL`)
    const { status, code, said, advice } = failure
    const secrets = said ? await this.secretsOf(session) : []
    const hidden = secrets.reduce<string>((text, secret) => (secret ? text.replaceAll(secret, '[hidden]') : text), said)
    const facts = [status && `HTTP ${status}`, code].filter(Boolean).join(', ')
    const reason = [hidden && facts ? `${hidden} (${facts})` : hidden, advice].filter(Boolean).join('; ')
    return new RequestError(`${action}: ${reason}`, status, code)
  }
}
