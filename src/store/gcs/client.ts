import { once } from 'node:events'
import http from 'node:http'
import { sumOf } from '../../core/sum.ts'
import { SILENCE_LIMIT, type StoreAccess } from '../access.ts'
import { agentFor } from '../agent.ts'
import { BucketClient, type Failure } from '../bucket-client.ts'
import { findSigner, type Signer } from './credentials.ts'
import { failureOf, Refusal } from './errors.ts'

/** A request of the JSON API. */
export interface Call {
  method?: string
  /** The object to read or delete. Default: the bucket's objects, to list or to upload to. */
  key?: string
  query?: Record<string, string | undefined>
  headers?: http.OutgoingHttpHeaders
  /** Makes it an upload. */
  body?: Uint8Array[]
  /** The statuses that are answers, beside those of success. */
  accepts?: number[]
}

export interface Reply {
  status: number
  headers: http.IncomingHttpHeaders
  body: Buffer
}

export type Send = (call: Call) => Promise<Reply>

type Signature = Record<string, string>

/** One bucket's connections and credentials. Google's storage library is not used, as it hides an upload's requests. */
export class GcsClient extends BucketClient<Signature> {
  private signature: Signature = {}

  private constructor(
    private readonly name: string,
    private readonly endpoint: string,
    private readonly agent: http.Agent,
    private readonly sign: Signer,
  ) {
    super(`gs://${name}`, `the GCS bucket ${name}`)
  }

  static async open(name: string, access: StoreAccess): Promise<GcsClient> {
    // Google's own clients read this variable, with or without a scheme.
    const emulator = process.env.STORAGE_EMULATOR_HOST?.trim().replace(/^(?!https?:)(?=.)/, 'http://')
    const given = access.endpoint ?? (emulator || 'https://storage.googleapis.com')
    const endpoint = given.replace(/(\/storage\/v1)?\/?$/, '')
    const agent = agentFor(endpoint, access.timeout ?? SILENCE_LIMIT)
    return new GcsClient(name, endpoint, agent, await findSigner(endpoint, access))
  }

  request<T>(verb: string, key: string, work: (send: Send) => Promise<T>): Promise<T> {
    return this.repeat(verb, key, (signature) => work((call) => this.send(call, signature)))
  }

  private async send({ method, key, query = {}, headers, body, accepts }: Call, signature: Signature): Promise<Reply> {
    const object = key === undefined ? '' : `/${encodeURIComponent(key)}`
    const url = new URL(`${this.endpoint}${body ? '/upload' : ''}/storage/v1/b/${this.name}/o${object}`)
    for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value)
    const length = body && { 'content-length': sumOf(body, (chunk) => chunk.length) }
    // The agent decides whether it is TLS.
    const request = http.request(url, { agent: this.agent, method, headers: { ...signature, ...length, ...headers } })
    // Once the reply has begun, its own stream tells of a failure.
    request.on('error', () => {})
    for (const chunk of body ?? []) request.write(chunk)
    const [response] = (await once(request.end(), 'response')) as [http.IncomingMessage]
    const { statusCode: status = 0 } = response
    const bytes = Buffer.concat(await response.toArray())
    if (status >= 300 && !accepts?.includes(status)) throw new Refusal(status, bytes, !object && !query.upload_id)
    return { status, headers: response.headers, body: bytes }
  }

  protected async session(refusal?: Failure): Promise<Signature> {
    const signature = await this.sign(refusal?.status)
    if (signature.authorization !== this.signature.authorization) this.signature = signature
    return this.signature
  }

  protected failureOf = failureOf

  protected async secretsOf({ authorization }: Signature) {
    return [authorization?.replace('Bearer ', '')]
  }
}
