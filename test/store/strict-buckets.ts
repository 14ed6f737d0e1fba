import { S3 } from '@aws-sdk/client-s3'
import type { ProxyPlan } from '../../sandbox/faulty-proxy.mjs'
import { LOCAL_S3_ENVIRONMENT } from '../../sandbox/local-s3.mjs'
import { openStore } from '../../src/store/open.ts'
import { s3Place, server } from '../support/s3.ts'

const INVALID = { refuse: { status: 400, code: 'InvalidRequest' } }
const queryOf = ({ url }) => new URL(url, server.endpoint).searchParams

/** With a default retention, each put and part needs a checksum, and no version can be deleted. */
export const objectLock: ProxyPlan = (request) => {
  const hasChecksum = Object.keys(request.headers).some((name) => /^(content-md5|x-amz-checksum-)/.test(name))
  if (request.method === 'PUT' && !hasChecksum) return INVALID
  if (request.method === 'DELETE' && queryOf(request).has('versionId'))
    return { refuse: { status: 403, code: 'AccessDenied' } }
}

const reversing = (element: string) => (xml: string) => {
  const pattern = new RegExp(`<${element}>.*?</${element}>`, 'gs')
  const elements = xml.match(pattern)
  return xml.replace(pattern, () => elements.pop())
}

export const directoryBucket: ProxyPlan = (request) => {
  const query = queryOf(request)
  if (request.headers['content-md5']) return { refuse: { status: 501, code: 'NotImplemented' } }
  if (!query.has('list-type')) return undefined
  const isSupported =
    !query.has('start-after') && /(^|\/)$/.test(query.get('prefix') ?? '') && (query.get('delimiter') ?? '/') === '/'
  return isSupported ? { rewrite: (xml) => reversing('Contents')(reversing('CommonPrefixes')(xml)) } : INVALID
}

/** The SDK knows it by its name, and signs with the keys of a session. */
export async function namedDirectoryBucket() {
  const Bucket = 'lake--usw2-az1--x-s3'
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = LOCAL_S3_ENVIRONMENT
  const admin = new S3({ endpoint: server.endpoint, disableS3ExpressSessionAuth: true })
  await admin.headBucket({ Bucket }).catch(() => admin.createBucket({ Bucket }))
  const session =
    `<CreateSessionResult><Credentials><AccessKeyId>${AWS_ACCESS_KEY_ID}</AccessKeyId>` +
    `<SecretAccessKey>${AWS_SECRET_ACCESS_KEY}</SecretAccessKey><SessionToken>session</SessionToken>` +
    `<Expiration>${new Date(Date.now() + 300_000).toISOString()}</Expiration></Credentials></CreateSessionResult>`
  const place = await s3Place((request) => {
    if (queryOf(request).has('session')) return { answer: session }
    return request.headers['x-amz-s3session-token'] === 'session' ? directoryBucket(request) : INVALID
  })
  const config = { ...place.config, url: place.config.url.replace(server.bucket, Bucket) }
  return { config, store: await openStore(config.url, config) }
}
