import { execFile, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { expect, vi } from 'vitest'
import { endWithThisProcess, LOOPBACK, reservePorts } from '../../src/cli/demo/processes.ts'

const VERSION = '2.3.1.Final'
const NAME = `apicurio-registry-app-${VERSION}`
const HOME = resolve('.cache', `apicurio-${VERSION}`)

const execute = promisify(execFile)

/** For `describeNeeding`. Java is there wherever Kafka is. */
export const apicurioTools = () => ({
  isThere: existsSync(HOME) || spawnSync('mvn', ['--version']).status === 0,
  named: 'Maven, to install Apicurio',
})

async function install(): Promise<void> {
  await mkdir(resolve(HOME, '..'), { recursive: true })
  const cwd = await mkdtemp(`${HOME}-partial-`)
  try {
    const artifact = `-Dartifact=io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`
    // Maven's own repository is not safe for two processes at once.
    const places = ['-DoutputDirectory=.', `-Dmaven.repo.local=${join(cwd, 'repository')}`]
    await execute('mvn', ['--batch-mode', '--quiet', 'dependency:copy', artifact, ...places], { cwd })
    await mkdir(join(cwd, 'app'))
    await execute('tar', ['-xzf', `${NAME}-all.tar.gz`, '-C', 'app'], { cwd })
    await rename(join(cwd, 'app'), HOME)
  } finally {
    await rm(cwd, { recursive: true, force: true })
  }
}

/** Starts Apicurio Registry on loopback, with its schemas in memory. `url` is that of Confluent's API. */
export async function startApicurio() {
  if (!existsSync(HOME)) await install()
  const [port] = await reservePorts([0])
  const settings = {
    'quarkus.http.host': LOOPBACK,
    'quarkus.http.port': port,
    'quarkus.log.level': 'WARN',
    // Its clients for error reports, traces and sign-ins stay off.
    'registry.enable.sentry': false,
    'quarkus.jaeger.enabled': false,
    'quarkus.oidc.tenant-enabled': false,
    'registry.auth.enabled': false,
  }
  const options = Object.entries(settings).map(([key, value]) => `-D${key}=${value}`)
  const quick = ['-Xmx384m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData']
  const java = spawn('java', [...quick, ...options, '-jar', join(HOME, `${NAME}-runner.jar`)])
  let output = ''
  for (const stream of [java.stdout, java.stderr]) stream.on('data', (text) => (output += text))
  const exited = once(java, 'exit')
  endWithThisProcess(java)
  const url = `http://${LOOPBACK}:${port}/apis/ccompat/v6`

  async function stop() {
    java.kill('SIGKILL')
    await exited
  }

  /** Returns the schema's id. */
  async function register(subject, schema, more = {}) {
    const response = await fetch(`${url}/subjects/${encodeURIComponent(subject)}/versions`, {
      method: 'POST',
      headers: { 'content-type': 'application/vnd.schemaregistry.v1+json' },
      body: JSON.stringify({ schema: typeof schema === 'string' ? schema : JSON.stringify(schema), ...more }),
    })
    const reply = await response.json()
    expect(response.status, JSON.stringify(reply)).toBe(200)
    return reply.id
  }

  const isOver = async () => java.exitCode !== null || (await fetch(`${url}/subjects`).catch(() => null))?.ok
  await vi.waitUntil(isOver, { timeout: 180_000, interval: 200 })
  if (java.exitCode !== null) throw new Error(`Apicurio did not start:\n${output.slice(-4000)}`)
  return { url, register, stop }
}
