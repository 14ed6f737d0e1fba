import http from 'node:http'
import https from 'node:https'
import type { Readable } from 'node:stream'
import { explainSocketError, type Tls } from './tls.ts'

export const REQUESTS_AT_ONCE = 4

export interface Reply {
  status: number
  location: string | undefined
  contentType: string | undefined
  etag?: string
  /** The server's time, as its header has it. */
  date?: string
  /** Null if it was longer than allowed. */
  body: Buffer | null
}

/** A server that the config has TLS settings for, under `key`. */
interface Peer {
  tls: Tls | undefined
  key: string
}

/** Requests over a few keep-alive connections, on which further requests queue. Idle ones do not hold the process. */
export class HttpClient {
  readonly #http = new http.Agent({ keepAlive: true, maxSockets: REQUESTS_AT_ONCE })
  readonly #https = new https.Agent({ keepAlive: true, maxSockets: REQUESTS_AT_ONCE })

  constructor(
    readonly timeout: number,
    private readonly peer?: Peer,
  ) {}

  get(url: URL, headers: http.OutgoingHttpHeaders, maxBytes: number): Promise<Reply> {
    return this.#send(url, { headers }, maxBytes)
  }

  /** The request must be safe to repeat. */
  post(url: URL, headers: http.OutgoingHttpHeaders, body: string, maxBytes: number): Promise<Reply> {
    return this.#send(url, { method: 'POST', headers }, maxBytes, body)
  }

  /** The same holds. */
  send(method: string, url: URL, headers: http.OutgoingHttpHeaders, body: string | undefined, maxBytes: number) {
    return this.#send(url, { method, headers }, maxBytes, body)
  }

  async #send(url: URL, options: http.RequestOptions, maxBytes: number, payload?: string): Promise<Reply> {
    const tls = await this.peer?.tls?.()
    return new Promise((resolve, reject) => {
      const [client, agent] = url.protocol === 'https:' ? [https, this.#https] : [http, this.#http]
      let answered = false
      const request = client.request(url, { agent, ...tls, ...options }, (response) => {
        answered = true
        const { location, etag, date, 'content-type': contentType } = response.headers
        const status = response.statusCode ?? 0
        readAtMost(response, maxBytes).then(
          (body) => resolve({ status, location, contentType, etag, date, body }),
          reject,
        )
      })
      // The time runs from when the request has a connection, so that a long queue is not taken for an outage.
      request.once('socket', () => {
        const timer = setTimeout(() => request.destroy(new Error(`no reply in ${this.timeout} ms`)), this.timeout)
        request.once('close', () => clearTimeout(timer))
      })
      request.on('error', (error: NodeJS.ErrnoException) => {
        // A server may close an idle connection just as it is used again.
        if (!answered && request.reusedSocket && error.code === 'ECONNRESET') {
          resolve(this.#send(url, options, maxBytes, payload))
        } else {
          reject(new Error(explainSocketError(error, this.peer?.key), { cause: error }))
        }
      })
      request.end(payload)
    })
  }
}

export const basicAuthorization = (pair: string) => `Basic ${Buffer.from(pair).toString('base64')}`

/** Null, and the stream destroyed, once it gives more than `maxBytes`. */
export async function readAtMost(stream: Readable, maxBytes: number): Promise<Buffer | null> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of stream) {
    size += chunk.length
    if (size > maxBytes) return null
    chunks.push(chunk)
  }
  return Buffer.concat(chunks, size)
}
