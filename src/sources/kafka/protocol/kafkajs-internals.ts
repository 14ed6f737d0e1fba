// Everything that reaches past kafkajs's public API is here; the dependency is pinned for it.
import { createRequire } from 'node:module'
import type { BufferPool } from '../../../core/buffer-pool.ts'
import type { Log } from '../../../core/log.ts'
import { explainSocketError, type TlsOptions } from '../../../core/tls.ts'
import { type Address, openFrameSocket, type ReplyGate } from './frame-socket.ts'
import type { Lease } from './lease.ts'
import { presentToken, type Sasl, type Security } from './sasl.ts'
import type { ApiName, Versions } from './wire.ts'

const require = createRequire(import.meta.url)
const Broker = require('kafkajs/src/broker')
const ConnectionPool = require('kafkajs/src/network/connectionPool')
const Encoder = require('kafkajs/src/protocol/encoder')
const { requests } = require('kafkajs/src/protocol/requests')
const apiKeys = require('kafkajs/src/protocol/requests/apiKeys')
const { errorCodes } = require('kafkajs/src/protocol/error')

export const { MemberMetadata, MemberAssignment } =
  require('kafkajs/src/consumer/assignerProtocol') as typeof import('kafkajs').AssignerProtocol

const CONNECTION_TIMEOUT = 10_000
/** The share of a limited session's life that is left when the connection signs in again. */
const SESSION_MARGIN = 0.2

interface Member {
  groupId: string
  memberId: string
}

export interface JoinedMember extends Member {
  groupGenerationId: number
}

export type TopicOffsets = { topic: string; partitions: { partition: number; offset: string }[] }[]

/** The requests that kafkajs encodes for us. Each rejects with an error whose `type` names the broker's error code. */
export interface Calls {
  GroupCoordinator(request: { groupId: string; coordinatorType: 0 }): { coordinator: Address }
  JoinGroup(
    request: Member & {
      sessionTimeout: number
      rebalanceTimeout: number
      protocolType: string
      groupProtocols: { name: string; metadata: Buffer }[]
    },
  ): { generationId: number; memberId: string; members: { memberId: string; memberMetadata: Buffer }[] }
  SyncGroup(
    request: Member & { generationId: number; groupAssignment: { memberId: string; memberAssignment: Buffer }[] },
  ): { memberAssignment: Buffer }
  Heartbeat(request: JoinedMember): unknown
  LeaveGroup(request: Member): unknown
  OffsetCommit(request: JoinedMember & { topics: TopicOffsets }): unknown
  /** No topics stand for all. */
  OffsetFetch(request: { groupId: string; topics: [] }): { responses: TopicOffsets }
  DescribeGroups(request: { groupIds: string[] }): {
    groups: { state: string; members: { memberId: string; memberMetadata: Buffer }[] }[]
  }
}

/** The versions of a request that kafkajs can encode. */
export function callVersions(name: keyof Calls): Versions {
  const versions: number[] = requests[name].versions.map(Number)
  return { oldest: Math.min(...versions), newest: Math.max(...versions) }
}

export interface SessionOptions {
  pool: BufferPool
  log: Log
  security: Security
  clientId: string
}

const MISSING_ACLS: Record<string, string> = {
  TOPIC_AUTHORIZATION_FAILED: 'an ACL must allow this user to Read the topic',
  GROUP_AUTHORIZATION_FAILED: 'an ACL must allow this user to Read the group that kafka.groupId names',
}

/** The remedy, if the error with this name means that an ACL is missing. */
export function explainDenial(name: string): string | undefined {
  return MISSING_ACLS[name] && `${name}: ${MISSING_ACLS[name]}`
}

export function errorName(code: number): string {
  const known = errorCodes.find((error: { code: number }) => error.code === code)
  if (known) return explainDenial(known.type) ?? known.type
  return code === 100 ? 'UNKNOWN_TOPIC_ID' : `Kafka error ${code}`
}

/** One kafkajs connection, for the life of one socket. */
export class Session {
  readonly ready: Promise<void>
  /** Why the session ended, once it has. */
  ended: Error | undefined
  private readonly broker
  private readonly connection
  private readonly frames = new WeakMap<Buffer, Lease>()
  private readonly security: Security
  private gate: ReplyGate | undefined
  private replies = 0

  constructor(address: Address, { pool, log, security, clientId }: SessionOptions) {
    this.security = security
    const { sasl } = security
    let tls: TlsOptions | undefined
    const logger = kafkajsLogger(log)
    const connectionPool = new ConnectionPool({
      ...address,
      logger,
      clientId,
      sasl: sasl && kafkajsSasl(sasl),
      connectionTimeout: CONNECTION_TIMEOUT,
      // kafkajs would look for overdue requests ten times a second; the link has a timer for each instead.
      enforceRequestTimeout: false,
      socketFactory: ({ onConnect }: { onConnect(): void }) => {
        if (this.ended) throw this.ended
        return openFrameSocket(
          address,
          tls,
          pool,
          (frame) => this.deliver(frame),
          () => this.gate,
        )
          .once(tls ? 'secureConnect' : 'connect', onConnect)
          .on('error', (error: NodeJS.ErrnoException) => this.end(new Error(explainSocketError(error, 'kafka.ssl'))))
          .on('end', () => {
            // An end during the TLS handshake comes with an error, which says more.
            if (!this.connection.socket.errored)
              this.end(new Error(`the broker closed the connection${this.likelyCause()}`))
          })
      },
    })
    this.connection = connectionPool.pool[0]
    connectionPool.pool.fill(this.connection)
    stopIdleSpin(this.connection.requestQueue)
    scaleSessionMargin(this.connection)
    this.broker = new Broker({ connectionPool, logger })
    this.ready = Promise.resolve(security.tls?.()).then((current) => {
      tls = current
      return this.broker.connect()
    })
  }

  /** The versions that the broker offers of a request, once the session is ready. */
  offered(name: ApiName | keyof Calls): Versions | undefined {
    const versions = this.broker.versions[apiKeys[name]]
    return versions && { oldest: versions.minVersion, newest: versions.maxVersion }
  }

  /** kafkajs takes the newest version that both sides know. */
  call<Name extends keyof Calls>(name: Name, request: Parameters<Calls[Name]>[0]): Promise<ReturnType<Calls[Name]>> {
    return this.connection.send(this.broker.lookupRequest(apiKeys[name], requests[name])(request))
  }

  /**
   * The reply starts with its correlation id. The caller releases it.
   * @param gate only for a request that has the connection to itself
   */
  async send(apiName: ApiName, apiVersion: number, body: Buffer, gate?: ReplyGate): Promise<Lease> {
    this.gate = gate
    return this.connection.send({
      request: { apiKey: apiKeys[apiName], apiName, apiVersion, encode: () => new Encoder().writeBuffer(body) },
      response: { decode: (payload: Buffer) => this.frames.get(payload), parse: (frame: Lease) => frame },
    })
  }

  /** Fails every open request. kafkajs's own `disconnect` would wait for them. */
  end(reason: Error): void {
    if (this.ended) return
    this.ended = reason
    // With an error, so that kafkajs also drops its timers and a `connect` that still waits.
    this.connection.socket?.destroy(reason)
    this.connection.rejectRequests(reason)
  }

  /** A broker hangs up without a word on a client that lacks what the listener needs. Anyone may ask for versions. */
  private likelyCause(): string {
    const { tls, sasl } = this.security
    if (this.replies === 0) return `; does this listener need ${tls ? 'kafka.ssl.cert' : 'kafka.ssl'}?`
    return this.replies === 1 && !sasl ? '; does this listener need kafka.sasl?' : ''
  }

  private deliver(frame: Lease): void {
    this.replies++
    const payload = frame.bytes.subarray(4)
    this.frames.set(payload, frame)
    this.connection.requestQueue.fulfillRequest({
      correlationId: frame.bytes.readInt32BE(0),
      payload,
      size: frame.bytes.length,
    })
  }
}

type SaslAuthenticate = (step: { request: object; response: object }) => Promise<Buffer>

/** Always a new object, as kafkajs writes to it. */
function kafkajsSasl(sasl: Sasl) {
  if (sasl.mechanism !== 'OAUTHBEARER') return { ...sasl }
  const authenticationProvider = ({ saslAuthenticate }: { saslAuthenticate: SaslAuthenticate }) => ({
    authenticate: () =>
      presentToken(sasl, (message) =>
        saslAuthenticate({
          request: { encode: () => new Encoder().writeBytes(message).buffer },
          response: { decode: (sized: Buffer) => sized.subarray(4), parse: (reply: Buffer) => reply },
        }),
      ),
  })
  return { mechanism: sasl.mechanism, authenticationProvider }
}

/** kafkajs's margin is ten seconds, so in a shorter session it signs in before every request, which brokers refuse. */
function scaleSessionMargin(connection: { sessionLifetime: { toNumber(): number } }): void {
  Object.defineProperty(connection, 'reauthenticationThreshold', {
    get: () => Math.ceil(connection.sessionLifetime.toNumber() * SESSION_MARGIN),
  })
}

/** With nothing queued, kafkajs rearms a timer every millisecond, with a negative delay that Node 24 warns of. */
function stopIdleSpin(queue: { pending: unknown[]; scheduleCheckPendingRequests(): void }): void {
  const schedule = queue.scheduleCheckPendingRequests
  queue.scheduleCheckPendingRequests = function () {
    if (this.pending.length > 0) schedule.call(this)
  }
}

/** The same for kafkajs's own clients, whose connections are out of reach. It changes them for the whole process. */
export const stopClientsIdleSpin = () => stopIdleSpin(require('kafkajs/src/network/requestQueue').prototype)

/** Each failure also rejects a request, whose sender reports it. Other fields may hold payloads, so they stay out. */
function kafkajsLogger(log: Log) {
  const forward = (message: unknown, { broker, error }: { broker?: string; error?: string } = {}) =>
    log.debug({ broker, error }, `kafkajs: ${message}`)
  const logger = { error: forward, warn: forward, info() {}, debug() {}, namespace: () => logger }
  return logger
}
