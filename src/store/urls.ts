import { prefixOf } from './paths.ts'

export type Cloud = 's3' | 'azure' | 'gcs'

/** A folder in a bucket, which Azure calls a container. */
export interface BucketPlace {
  cloud: Cloud
  bucket: string
  /** On Azure, as in `account.dfs.core.windows.net`. Absent if the URL leaves the account to the environment. */
  host?: string
  /** Empty, or ending in `/`. */
  folder: string
}

const SCHEMES: Record<Cloud, string> = { s3: 's3', azure: 'abfss', gcs: 'gs' }

export const STORE_URLS =
  'a path, a file: URL, s3://bucket/prefix, gs://bucket/prefix or abfss://container@account.dfs.core.windows.net/prefix'

const BUCKET = String.raw`(?<bucket>[\w.-]+)`
const CONTAINER = String.raw`(?<bucket>[\w-]+)`
// Only Microsoft's own hosts, as the credentials are sent there.
const ACCOUNT = String.raw`(?<account>[a-z\d-]+(?:\.z\d+)?)\.(?:dfs|blob)\.(?<suffix>core\.(?:windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)|storage\.azure\.net|fabric\.microsoft\.com)`
const HADOOP_AZURE = '(?:abfss?|wasbs?|az|azure)'

const spelling = (cloud: Cloud, start: string) => ({ cloud, pattern: new RegExp(`^${start}(?:/|$)(?<path>.*)`, 'is') })

/** As the vendors' consoles, Hadoop, delta-rs, DuckDB and Snowflake write them. */
const SPELLINGS = [
  spelling('s3', `s3a?://${BUCKET}`),
  spelling('gcs', `gc?s://${BUCKET}`),
  spelling('gcs', String.raw`https://storage\.(?:googleapis|cloud\.google)\.com/${BUCKET}`),
  spelling('azure', `${HADOOP_AZURE}://${CONTAINER}@${ACCOUNT}`),
  spelling('azure', `(?:${HADOOP_AZURE}|https)://${ACCOUNT}/${CONTAINER}`),
  spelling('azure', `${HADOOP_AZURE}://${CONTAINER}`),
]

/** Undefined for what is no bucket's URL. Throws if its folder is no path. */
export function parseBucketUrl(url: string): BucketPlace | undefined {
  for (const { cloud, pattern } of SPELLINGS) {
    const { bucket, account, suffix, path } = pattern.exec(url)?.groups ?? {}
    if (!bucket) continue
    const isWeb = /^https:/i.test(url)
    // A signed URL's token would become part of the folder's name, and be shown in every log.
    if (isWeb ? /[?#]/.test(path) : cloud === 'azure' && /[?&]sig=/.test(path)) return undefined
    const host = account && `${account}.dfs.${suffix}`.toLowerCase()
    return { cloud, bucket, host, folder: prefixOf(isWeb ? decodeURIComponent(path) : path) }
  }
  return undefined
}

/** The one spelling that Sluice shows and stores. */
export const bucketUrl = ({ cloud, bucket, host, folder = '' }: Omit<BucketPlace, 'folder'> & { folder?: string }) =>
  `${SCHEMES[cloud]}://${bucket}${host ? `@${host}` : ''}/${folder}`.slice(0, -1)
