import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, open, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { S3 } from '@aws-sdk/client-s3'
import { endWithThisProcess, LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { installFromCondaForge } from './conda-forge.mjs'

/** In 4.16, all of several racing conditional puts could win. */
const SEAWEEDFS_VERSION = '4.18'
const START_TIMEOUT = 120_000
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

const execute = promisify(execFile)
const programIn = (cacheDir) => resolve(cacheDir, `seaweedfs-${SEAWEEDFS_VERSION}`, 'weed')

/** micromamba is needed only until SeaweedFS is cached. */
export async function canStartLocalS3(cacheDir = '.cache') {
  return existsSync(programIn(cacheDir)) || (await execute('micromamba', ['--version']).catch(() => null)) !== null
}

/** Starts SeaweedFS on loopback, with one empty bucket. It ends with this process at the latest. */
export async function startLocalS3({ cacheDir = '.cache', parentDir = tmpdir() } = {}) {
  const program = programIn(cacheDir)
  if (!existsSync(program)) await install(program)
  const dir = await mkdtemp(join(parentDir, 'sluice-s3-'))
  const listeners = ['s3', 'master', 'volume', 'filer'].flatMap((name) => [`${name}.port`, `${name}.port.grpc`])
  const ports = await reservePorts(listeners.map(() => 0))
  const settings = {
    ...Object.fromEntries(listeners.map((name, index) => [name, ports[index]])),
    dir,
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
  await writeFile(join(dir, 'users.json'), JSON.stringify({ identities }))
  const log = await open(join(dir, 'server.log'), 'w')
  const flags = Object.entries(settings).map(([name, value]) => `-${name}=${value}`)
  const server = spawn(program, ['-logtostderr', 'server', ...flags], {
    cwd: dir,
    env: { HOME: dir, TMPDIR: dir },
    stdio: ['ignore', log.fd, log.fd],
  })
  await once(server, 'spawn').finally(() => log.close())
  endWithThisProcess(server)
  const exit = once(server, 'exit')
  const stop = async () => {
    server.kill('SIGKILL')
    await exit
    await rm(dir, { recursive: true, force: true })
  }

  const endpoint = `http://${LOOPBACK}:${ports[0]}`
  for (const deadline = Date.now() + START_TIMEOUT; !(await createBucket(endpoint)); await setTimeout(100)) {
    if (server.exitCode === null && Date.now() < deadline) continue
    const output = await readFile(join(dir, 'server.log'), 'utf8')
    await stop()
    throw new Error(`SeaweedFS did not start:\n${output.slice(-4000)}`)
  }
  return { endpoint, bucket: BUCKET, pid: server.pid, stop }
}

/** True once the bucket takes conditional puts, which is some seconds after it exists. */
async function createBucket(endpoint) {
  Object.assign(process.env, LOCAL_S3_ENVIRONMENT)
  const s3 = new S3({ endpoint, region: REGION, credentials: CREDENTIALS, forcePathStyle: true, maxAttempts: 1 })
  const at = { Bucket: BUCKET, Key: `ready-${Date.now()}` }
  try {
    await s3.headBucket(at).catch(() => s3.createBucket(at))
    await s3.putObject({ ...at, Body: 'ready', IfNoneMatch: '*' })
    await s3.deleteObject(at)
    return true
  } catch {
    return false
  } finally {
    s3.destroy()
  }
}

async function install(program) {
  await mkdir(dirname(program), { recursive: true })
  const work = await mkdtemp(`${program}-partial-`)
  try {
    const prefix = join(work, 'env')
    await installFromCondaForge(`seaweedfs=${SEAWEEDFS_VERSION}`, prefix)
    // It is one static program.
    await rename(join(prefix, 'bin', 'weed'), program)
  } finally {
    await rm(work, { recursive: true, force: true })
  }
}
