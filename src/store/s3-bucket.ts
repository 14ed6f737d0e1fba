import { setTimeout } from 'node:timers/promises'
import { S3 } from '@aws-sdk/client-s3'
import pLimit from 'p-limit'
import { explain, isPassing } from './s3-errors.ts'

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

const opened = new WeakMap<S3Access, Map<string, Bucket>>()

/** One bucket's connections, which all stores in it share. */
export class Bucket {
  /** Bounds the memory of all uploads together. */
  private readonly partSlots = pLimit(PARTS_AT_ONCE)
  /** A fresh buffer for each part would set off a full garbage collection every few parts. */
  private readonly spareRooms: Buffer[] = []
  private readonly client: S3

  constructor(
    readonly name: string,
    { endpoint, region, forcePathStyle, timeout = 20_000 }: S3Access,
  ) {
    // Its notice about future releases would break the log's JSON lines.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
    const agent = { maxSockets: Infinity }
    this.client = new S3({
      endpoint,
      region: region ?? (endpoint && (process.env.AWS_REGION || 'us-east-1')),
      forcePathStyle: forcePathStyle ?? endpoint !== undefined,
      followRegionRedirects: endpoint === undefined,
      // The SDK would not repeat a request whose reply breaks off in its body.
      maxAttempts: 1,
      // The signature already holds each body's SHA-256, and many stores refuse the newer checksum headers.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      // It costs each large body a new connection and a round trip.
      expectContinueHeader: false,
      requestHandler: { connectionTimeout: timeout, socketTimeout: timeout, httpAgent: agent, httpsAgent: agent },
    })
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
    for (let tries = 1; ; tries++) {
      try {
        return await send(this.client, { Bucket: this.name, Key: key })
      } catch (error) {
        if (tries === TRIES || !isPassing(error)) throw explain(error, `${verb} s3://${this.name}/${key}`, this.name)
      }
      await setTimeout(FIRST_PAUSE * 2 ** (tries - 1) * (0.5 + Math.random() / 2))
    }
  }
}
