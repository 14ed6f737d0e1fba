import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { cached, canInstall } from './cached.mjs'
import { startFaultyProxy } from './faulty-proxy.mjs'
import { startServer } from './server-process.mjs'

const VERSION = '1.56.1'
const CACHED = `fake-gcs-server-${VERSION}`
const BUCKET = 'sluice'

/** Go is needed only until fake-gcs-server is cached. */
export const canStartLocalGcs = () => canInstall(CACHED, ['go', 'version'])

/** Starts fake-gcs-server on loopback, with one empty bucket at `url`. */
export async function startLocalGcs({ cacheDir } = {}) {
  const program = join(await cached(CACHED, install, cacheDir), 'fake-gcs-server')
  const [port] = await reservePorts([0])
  const direct = `http://${LOOPBACK}:${port}`
  const settings = { scheme: 'http', host: LOOPBACK, port, backend: 'memory', 'public-host': LOOPBACK }
  const command = [program, ...Object.entries(settings).map(([name, value]) => `-${name}=${value}`)]
  const prepare = async () => {
    const { ok, status } = await fetch(`${direct}/storage/v1/b`, { method: 'POST', body: `{"name":"${BUCKET}"}` })
    if (!ok) throw new Error(`HTTP ${status}`)
  }
  const server = await startServer({ name: 'fake-gcs-server', command, prepare })
  const front = await startFaultyProxy(direct, skipRepeatedParts())
  process.env.GOOGLE_APPLICATION_CREDENTIALS = ''
  return {
    url: `gs://${BUCKET}`,
    endpoint: front.endpoint,
    bucket: BUCKET,
    stop: () => Promise.all([front.stop(), server.stop()]),
  }
}

/** GCS passes over the bytes of an upload that it has already. fake-gcs-server would append them again. */
function skipRepeatedParts() {
  const seen = new Set()
  return ({ url, headers }) => {
    const [, last] = /-(\d+)\/\*$/.exec(headers['content-range'] ?? '') ?? []
    if (!last) return undefined
    if (seen.has(url + last)) return { refuse: { status: 308, headers: { range: `bytes=0-${last}` } } }
    seen.add(url + last)
    return undefined
  }
}

async function install(folder) {
  // Without optimisation, it compiles sooner.
  const flags = ['-gcflags=all=-N -l', '-ldflags=-s -w']
  await promisify(execFile)('go', ['install', ...flags, `github.com/fsouza/fake-gcs-server@v${VERSION}`], {
    env: { ...process.env, GOBIN: folder, CGO_ENABLED: '0' },
  })
}
