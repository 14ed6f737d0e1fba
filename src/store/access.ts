/** What opens a bucket. Each cloud reads its own keys. */
export interface StoreCredentials {
  /** S3's. */
  accessKeyId?: string
  secretAccessKey?: string
  sessionToken?: string
  /** Azure's. */
  sasToken?: string
  /** Google's. */
  accessToken?: string
}

/** How buckets are reached: the config's `store`, or what a catalog says. */
export interface StoreAccess {
  /** If this is a bucket's, `endpoint` holds only for URLs of the same cloud. */
  url?: string
  endpoint?: string
  region?: string
  forcePathStyle?: boolean
  /** Milliseconds of silence after which a request is given up. */
  timeout?: number
  /**
   * In place of the vendor's usual credentials. It is asked before each request, so it keeps them and renews them itself.
   * A request that was refused is repeated if it then gives others.
   */
  credentials?(asked: { isRefused: boolean }): Promise<StoreCredentials>
}

export const SILENCE_LIMIT = 20_000
