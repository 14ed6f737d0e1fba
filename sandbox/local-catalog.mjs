import { readFile, realpath } from 'node:fs/promises'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { installJars, QUICK_JVM } from '../dist/cli/demo/local-kafka.js'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { startServer } from './server-process.mjs'

export const ICEBERG_VERSION = '1.12.0'

const source = (name) => fileURLToPath(new URL(`catalog/${name}`, import.meta.url))

/**
 * Starts Apache Iceberg's REST catalog on loopback. Its tables are in a temporary folder, `warehouse`, which `stop`
 * removes. It ends with this process at the latest.
 */
export async function startLocalCatalog({ port: wanted = 0, cacheDir = '.cache', jvm = QUICK_JVM } = {}) {
  const pom = await readFile(source('pom.xml'), 'utf8')
  const classPath = await installJars(resolve(cacheDir, `iceberg-${ICEBERG_VERSION}`), pom, 'the Iceberg catalog')
  const [port] = await reservePorts([wanted])
  const url = `http://${LOOPBACK}:${port}`
  const { dir, stop } = await startServer({
    name: 'catalog',
    command: ['java', ...jvm, '-cp', classPath, source('Catalog.java'), `${port}`],
    prepare: async () => (await fetch(`${url}/v1/config`)).json(),
  })
  return { url, warehouse: await realpath(dir), stop }
}
