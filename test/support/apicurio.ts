import { execFile } from 'node:child_process'
import { rm } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect } from 'vitest'
import { cached, canInstall } from '../../sandbox/cached.mjs'
import { startServer } from '../../sandbox/server-process.mjs'
import { LOOPBACK, reservePorts } from '../../src/cli/demo/processes.ts'

const VERSION = '2.3.1.Final'
const NAME = `apicurio-registry-app-${VERSION}`
const CACHED = `apicurio-${VERSION}`

const execute = promisify(execFile)

/** For `describeNeeding`. Java is there wherever Kafka is. */
export const APICURIO_TOOLS = {
  isThere: await canInstall(CACHED, ['mvn', '--version']),
  named: 'Maven, to install Apicurio',
}

async function install(cwd: string): Promise<void> {
  const [archive, repository] = [join(cwd, `${NAME}-all.tar.gz`), join(cwd, 'repository')]
  const artifact = `-Dartifact=io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`
  // Maven's own repository is not safe for two processes at once.
  const places = ['-DoutputDirectory=.', `-Dmaven.repo.local=${repository}`]
  await execute('mvn', ['--batch-mode', '--quiet', 'dependency:copy', artifact, ...places], { cwd })
  await execute('tar', ['-xzf', archive], { cwd })
  for (const path of [archive, repository]) await rm(path, { recursive: true })
}

/** Starts Apicurio Registry on loopback, with its schemas in memory. `url` is that of Confluent's API. */
export async function startApicurio() {
  const jar = join(await cached(CACHED, install), `${NAME}-runner.jar`)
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
  const url = `http://${LOOPBACK}:${port}/apis/ccompat/v6`
  const { stop } = await startServer({
    name: 'Apicurio',
    command: ['java', ...quick, ...options, '-jar', jar],
    prepare: async () => expect((await fetch(`${url}/subjects`)).status).toBe(200),
  })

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

  return { url, register, stop }
}
