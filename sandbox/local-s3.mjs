import { rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { S3 } from '@aws-sdk/client-s3'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { cached, canInstall } from './cached.mjs'
import { installFromCondaForge } from './conda-forge.mjs'
import { startServer } from './server-process.mjs'

/** In 4.16, all of several racing conditional puts could win. */
const SEAWEEDFS_VERSION = '4.18'
const CACHED = `seaweedfs-${SEAWEEDFS_VERSION}`
const BUCKET = 'sluice'
const REGION = 'us-east-1'
const CREDENTIALS = { accessKeyId: 'sandbox', secretAccessKey: 'sandbox-secret' }

/** With these set, an AWS client has the local store's credentials and looks for no others. */
export const LOCAL_S3_ENVIRONMENT = {
  AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  AWS_SESSION_TOKEN: '',
  AWS_PROFILE: '',
  AWS_REGION: REGION,
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
}

/** micromamba is needed only until SeaweedFS is cached. */
export const canStartLocalS3 = () => canInstall(CACHED, ['micromamba', '--version'])

/** Starts SeaweedFS on loopback, with one empty bucket at `url`. */
export async function startLocalS3({ cacheDir, parentDir } = {}) {
  const program = join(await cached(CACHED, install, cacheDir), 'weed')
  const listeners = ['s3', 'master', 'volume', 'filer'].flatMap((name) => [`${name}.port`, `${name}.port.grpc`])
  const ports = await reservePorts(listeners.map(() => 0))
  const settings = {
    ...Object.fromEntries(listeners.map((name, index) => [name, ports[index]])),
    dir: '.',
    ip: LOOPBACK,
    'ip.bind': LOOPBACK,
    'master.telemetry': false,
    'master.peers': 'none',
    'master.volumeSizeLimitMB': 1024,
    'volume.max': 64,
    'volume.minFreeSpace': '100MiB',
    'filer.localSocket': 'filer.sock',
    's3.localSocket': 's3.sock',
    's3.config': 'users.json',
    's3.port.iceberg': 0,
    s3: true,
  }
  const credentials = [{ accessKey: CREDENTIALS.accessKeyId, secretKey: CREDENTIALS.secretAccessKey }]
  const identities = [{ name: 'sandbox', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }]
  const flags = Object.entries(settings).map(([name, value]) => `-${name}=${value}`)
  const endpoint = `http://${LOOPBACK}:${ports[0]}`
  const server = await startServer({
    name: 'SeaweedFS',
    command: [program, '-logtostderr', 'server', ...flags],
    files: { 'users.json': JSON.stringify({ identities }) },
    parentDir,
    prepare: () => createBucket(endpoint),
  })
  return { url: `s3://${BUCKET}`, endpoint, bucket: BUCKET, ...server }
}

/** Succeeds once the bucket takes conditional puts, which is some seconds after it exists. */
async function createBucket(endpoint) {
  Object.assign(process.env, LOCAL_S3_ENVIRONMENT)
  const s3 = new S3({ endpoint, region: REGION, credentials: CREDENTIALS, forcePathStyle: true, maxAttempts: 1 })
  const at = { Bucket: BUCKET, Key: `ready-${Date.now()}` }
  try {
    await s3.headBucket(at).catch(() => s3.createBucket(at))
    // The first put has it add volumes, and the second may wait over ten seconds for those.
    for (let puts = 0; puts < 2; puts++) {
      await s3.putObject({ ...at, Body: 'ready', IfNoneMatch: '*' })
      await s3.deleteObject(at)
    }
  } finally {
    s3.destroy()
  }
}

async function install(folder) {
  const prefix = join(folder, 'env')
  await installFromCondaForge(`seaweedfs=${SEAWEEDFS_VERSION}`, prefix)
  // It is one static program.
  await rename(join(prefix, 'bin', 'weed'), join(folder, 'weed'))
  await rm(prefix, { recursive: true })
}
