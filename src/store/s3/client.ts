import { createHash } from 'node:crypto'
import { stat } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { S3, type S3ClientConfig } from '@aws-sdk/client-s3'
import { silenceAwsNotice } from '../../core/aws-notice.ts'
import { messageOf } from '../../core/errors.ts'
import { SILENCE_LIMIT, type StoreAccess } from '../access.ts'
import { BucketClient, type Failure } from '../bucket-client.ts'
import { failureOf, mayLackChecksum } from './errors.ts'

const LOOK_INTERVAL = 1000

/** The names of directory buckets, and of their access points. */
const DIRECTORY_BUCKET = /--xa?-s3$/

/** One bucket's connections and credentials. Those come from the SDK's usual places, unless `access` has its own. */
export class S3Client extends BucketClient<S3> {
  private readonly settings: S3ClientConfig & { ignoreCache: boolean }
  private readonly credentialFiles = new CredentialFiles()
  private current: { client: S3; version: string } | undefined
  readonly isDirectoryBucket: boolean
  private needsChecksums = false

  constructor(
    readonly name: string,
    private readonly access: StoreAccess,
  ) {
    super(`s3://${name}`, `the S3 bucket ${name}`)
    const { endpoint, region, forcePathStyle, timeout = SILENCE_LIMIT } = access
    silenceAwsNotice()
    const agent = { maxSockets: Infinity }
    this.isDirectoryBucket = DIRECTORY_BUCKET.test(name)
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

  request<T>(verb: string, key: string, send: (s3: S3, at: { Bucket: string; Key: string }) => Promise<T>) {
    return this.repeat(verb, key, (s3) => send(s3, { Bucket: this.name, Key: key }))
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

  /** A new one, on the same connections, whenever the credentials or their files have changed. */
  protected async session(refusal?: Failure): Promise<S3> {
    const given = await this.access.credentials?.({ isRefused: !!refusal })
    const { accessKeyId = '', secretAccessKey = '', sessionToken } = given ?? {}
    const credentials = given && { accessKeyId, secretAccessKey, sessionToken }
    const version = given ? JSON.stringify(credentials) : await this.credentialFiles.version({ isUrgent: !!refusal })
    if (this.current?.version !== version) {
      const { requestHandler } = this.current?.client.config ?? this.settings
      this.current = { client: new S3({ ...this.settings, requestHandler, credentials }), version }
      if (this.isDirectoryBucket) dropDoubleSlash(this.current.client, this.name)
    }
    const { client } = this.current
    await client.config.region().catch((error) => {
      throw new Error(`${messageOf(error)}; set store.region or AWS_REGION`)
    })
    return client
  }

  protected failureOf = failureOf

  protected async secretsOf(client: S3) {
    const credentials = await client.config.credentials().catch(() => undefined)
    return [credentials?.sessionToken, credentials?.secretAccessKey, credentials?.accessKeyId]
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

/** Tells when AWS's shared files were rewritten. The SDK keeps the keys that it finds in them for ever. */
class CredentialFiles {
  private readonly files = [
    process.env.AWS_SHARED_CREDENTIALS_FILE || '~/.aws/credentials',
    process.env.AWS_CONFIG_FILE || '~/.aws/config',
  ].map((file) => (file.startsWith('~/') ? join(homedir(), file.slice(2)) : file))
  private readonly versions = ['', '']
  private lookedAt = -Infinity
  private looking = Promise.resolve('')

  /** A text that changes with the files. Unless `isUrgent`, it may be up to a second old. */
  version({ isUrgent = false } = {}): Promise<string> {
    if (isUrgent || performance.now() - this.lookedAt >= LOOK_INTERVAL) {
      this.lookedAt = performance.now()
      this.looking = this.looking.then(() => this.look())
    }
    return this.looking
  }

  private async look(): Promise<string> {
    for (const [index, file] of this.files.entries()) {
      const found = await stat(file).catch(() => null)
      // One that is missing or empty may be halfway through its rewrite.
      if (found?.size) this.versions[index] = `${found.ino} ${found.size} ${found.mtimeMs} ${found.ctimeMs}`
    }
    return this.versions.join()
  }
}
