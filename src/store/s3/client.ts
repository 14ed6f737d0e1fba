import { createHash } from 'node:crypto'
import { setTimeout } from 'node:timers/promises'
import { type ListObjectsV2Request, S3, type S3ClientConfig } from '@aws-sdk/client-s3'
import pLimit from 'p-limit'
import { messageOf, StoreError } from '../core/errors.ts'
import { CredentialFiles } from './s3-credentials.ts'
import { explain, isPassing, isUnsupported, mayLackChecksum, statusOf } from './s3-errors.ts'

/** How `s3://` URLs are reached. Credentials come from the SDK's usual places. */
export interface S3Access {
  endpoint?: string
  region?: string
  forcePathStyle?: boolean
  /** Milliseconds of silence after which a request is given up. */
  timeout?: number
}

const TRIES = 6
const FIRST_PAUSE = 50
const PARTS_AT_ONCE = 8
/** The least that S3 takes. Some stores also need all parts but the last to be of one size. */
export const PART_BYTES = 5 << 20

/** The names of directory buckets, and of their access points. */
const DIRECTORY_BUCKET = /--xa?-s3$/

const opened = new WeakMap<S3Access, Map<string, Bucket>>()

/** One bucket's connections, which all stores in it share. */
export class Bucket {
  /** Bounds the memory of all uploads together. */
  private readonly partSlots = pLimit(PARTS_AT_ONCE)
  /** A fresh buffer for each part would set off a full garbage collection every few parts. */
  private readonly spareRooms: Buffer[] = []
  private readonly settings: S3ClientConfig & { ignoreCache: boolean }
  private readonly credentialFiles = new CredentialFiles()
  private current: { client: S3; version: string } | undefined
  private readonly isDirectoryBucket: boolean
  private takesStartAfter: boolean
  private needsChecksums = false

  constructor(
    readonly name: string,
    { endpoint, region, forcePathStyle, timeout = 20_000 }: S3Access,
  ) {
    // Its notice about future releases would break the log's JSON lines.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
    const agent = { maxSockets: Infinity }
    this.isDirectoryBucket = DIRECTORY_BUCKET.test(name)
    this.takesStartAfter = !this.isDirectoryBucket
    this.settings = {
      endpoint,
      region: region ?? (endpoint && (process.env.AWS_REGION || 'us-east-1')),
      forcePathStyle: forcePathStyle ?? (endpoint !== undefined && !this.isDirectoryBucket),
      followRegionRedirects: endpoint === undefined,
      // The SDK would not repeat a request whose reply breaks off in its body.
      maxAttempts: 1,
      // The signature already holds each body's SHA-256, and many stores refuse the newer checksum headers.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // It costs each large body a new connection and a round trip.
      expectContinueHeader: false,
      requestHandler: { connectionTimeout: timeout, socketTimeout: timeout, httpAgent: agent, httpsAgent: agent },
      // A new client would otherwise get the credential files as the process first read them.
      ignoreCache: true,
    }
  }

  /** One for each config, so that a process which opens stores again and again keeps its sockets and credentials. */
  static open(name: string, access: S3Access): Bucket {
    const buckets = opened.get(access) ?? new Map<string, Bucket>()
    const bucket = buckets.get(name) ?? new Bucket(name, access)
    opened.set(access, buckets.set(name, bucket))
    return bucket
  }

  /** Waits for a slot, and lends `send` a buffer of a part's size until it settles. */
  withPartRoom(send: (room: Buffer) => Promise<void>): Promise<void> {
    return this.partSlots(() => {
      const room = this.spareRooms.pop() ?? Buffer.allocUnsafeSlow(PART_BYTES)
      return send(room).finally(() => this.spareRooms.push(room))
    })
  }

  /** Makes a request until it succeeds or is refused, a few times at most. It must be safe to repeat. */
  async request<T>(verb: string, key: string, send: (s3: S3, at: { Bucket: string; Key: string }) => Promise<T>) {
    const action = `${verb} s3://${this.name}/${key}`
    for (let tries = 1; ; tries++) {
      const client = await this.client()
      await client.config.region().catch((error) => {
        throw new StoreError(`cannot ${action}: ${messageOf(error)}; set store.region or AWS_REGION`)
      })
      try {
        return await send(client, { Bucket: this.name, Key: key })
      } catch (error) {
        const mayPass = isPassing(error) || client !== (await this.client({ isUrgent: true }))
        if (tries === TRIES || !mayPass)
          throw explain(error, action, this.name, statusOf(error) ? await secretsOf(client) : [])
      }
      await setTimeout(FIRST_PAUSE * 2 ** (tries - 1) * (0.5 + Math.random() / 2))
    }
  }

  /** A bucket with Object Lock takes no body without a checksum. Others are spared its CPU time. */
  async withChecksum<T>(Body: Uint8Array, send: (body: { Body: Uint8Array; ContentMD5?: string }) => Promise<T>) {
    try {
      if (!this.needsChecksums) return await send({ Body })
    } catch (error) {
      // Directory buckets have no Object Lock, and refuse MD5.
      if (this.isDirectoryBucket || !mayLackChecksum(error)) throw error
    }
    const reply = await send({ Body, ContentMD5: createHash('md5').update(Body).digest('base64') })
    this.needsChecksums = true
    return reply
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    await this.request('write', key, (s3, at) => this.withChecksum(bytes, (body) => s3.putObject({ ...at, ...body })))
  }

  /** The pages of a listing. Their keys may be in any order, and `StartAfter` may have no effect. */
  async *pages(Prefix: string, options: Pick<ListObjectsV2Request, 'StartAfter' | 'Delimiter'> = {}) {
    let StartAfter = this.takesStartAfter ? options.StartAfter : undefined
    let ContinuationToken: string | undefined
    const nextPage = () =>
      this.request('list', Prefix, (s3, { Bucket }) =>
        s3.listObjectsV2({ ...options, Bucket, Prefix, StartAfter, ContinuationToken }),
      )
    do {
      const page = await nextPage().catch(async (error) => {
        if (!StartAfter || ContinuationToken || !isUnsupported(error)) throw error
        StartAfter = undefined
        const first = await nextPage()
        this.takesStartAfter = false
        return first
      })
      // A listing that is cut short would make live files look missing.
      if (page.IsTruncated && !page.NextContinuationToken)
        throw new StoreError(`s3://${this.name}/${Prefix} gave only part of a listing`)
      yield page
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined
    } while (ContinuationToken)
  }

  /** A new one, on the same connections, whenever the credential files have changed. */
  private async client(look?: { isUrgent: boolean }): Promise<S3> {
    const version = await this.credentialFiles.version(look)
    if (this.current?.version !== version) {
      const { requestHandler } = this.current?.client.config ?? this.settings
      this.current = { client: new S3({ ...this.settings, requestHandler }), version }
      if (this.isDirectoryBucket) dropDoubleSlash(this.current.client, this.name)
    }
    return this.current.client
  }
}

/** For a directory bucket at an IP address, the SDK puts two slashes before the key, which would make it another key. */
function dropDoubleSlash(client: S3, bucket: string): void {
  client.middlewareStack.add(
    (next) => (args) => {
      const request = args.request as { path: string }
      if (request.path.startsWith(`/${bucket}//`)) request.path = request.path.replace('//', '/')
      return next(args)
    },
    { step: 'build' },
  )
}

async function secretsOf(client: S3): Promise<string[]> {
  const credentials = await client.config.credentials().catch(() => undefined)
  return [credentials?.sessionToken, credentials?.secretAccessKey, credentials?.accessKeyId].flatMap(
    (each) => each || [],
  )
}
