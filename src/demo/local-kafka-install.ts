import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { promisify } from 'node:util'
import { SluiceError } from '../core/errors.ts'

export const KAFKA_VERSION = '4.4.0'
const OLDEST_JAVA = 17

const pomOf = (version: string) => `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${version}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
`

const execute = promisify(execFile)

export type KafkaTools = { found: true } | { found: false; reason: string }

/** Says whether a local broker can be started. Maven is needed only until the jars are cached. */
export async function findKafkaTools(cacheDir?: string): Promise<KafkaTools> {
  const java = await execute('java', ['-version']).catch(() => null)
  if (!java) return { found: false, reason: 'java is not on the PATH' }
  const major = Number(/version "(\d+)/.exec(java.stderr)?.[1])
  if (major < OLDEST_JAVA) return { found: false, reason: `Kafka needs Java ${OLDEST_JAVA} or newer` }
  const hasJars = existsSync(jarsDir(cacheDir)) || (await execute('mvn', ['--version']).catch(() => null))
  return hasJars ? { found: true } : { found: false, reason: 'mvn (Maven) is not on the PATH' }
}

/** Returns Kafka's class path, fetching the jars on first use. */
export async function installKafka(cacheDir?: string, version = KAFKA_VERSION): Promise<string> {
  const jars = jarsDir(cacheDir, version)
  if (!existsSync(jars)) await download(jars, version)
  return join(jars, '*')
}

async function download(jars: string, version: string): Promise<void> {
  await mkdir(resolve(jars, '..'), { recursive: true })
  const work = await mkdtemp(`${jars}-partial-`)
  try {
    await writeFile(join(work, 'pom.xml'), pomOf(version))
    // Maven's own repository is not safe for two processes at once, so each download has its own.
    const options = ['-DoutputDirectory=jars', `-Dmaven.repo.local=${join(work, 'repository')}`]
    await execute('mvn', ['--batch-mode', '--quiet', 'dependency:copy-dependencies', ...options], { cwd: work })
    await rename(join(work, 'jars'), jars)
  } catch (error) {
    if (existsSync(jars)) return // Another process got there first.
    const { stdout, message } = error as Error & { stdout?: string }
    throw new SluiceError('SOURCE_FAILED', `Maven could not fetch Kafka ${version}: ${stdout || message}`)
  } finally {
    await rm(work, { recursive: true, force: true })
  }
}

function jarsDir(cacheDir = '.cache', version = KAFKA_VERSION): string {
  return resolve(cacheDir, `kafka-${version}`)
}
