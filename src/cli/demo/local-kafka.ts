import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, open, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { SluiceError } from '../../core/errors.ts'
import { endWithThisProcess, LOOPBACK, reservePorts } from './processes.ts'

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

type KafkaTools = { found: true } | { found: false; reason: string }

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
export function installKafka(cacheDir?: string, version = KAFKA_VERSION): Promise<string> {
  return installJars(jarsDir(cacheDir, version), pomOf(version), `Kafka ${version}`)
}

/** The same for what the text of any pom.xml names, in the folder `jars`. */
export async function installJars(jars: string, pom: string, named: string): Promise<string> {
  if (!existsSync(jars)) await download(jars, pom, named)
  return join(jars, '*')
}

async function download(jars: string, pom: string, named: string): Promise<void> {
  await mkdir(resolve(jars, '..'), { recursive: true })
  const work = await mkdtemp(`${jars}-partial-`)
  try {
    await writeFile(join(work, 'pom.xml'), pom)
    // Maven's own repository is not safe for two processes at once, so each download has its own.
    const options = ['-DoutputDirectory=jars', `-Dmaven.repo.local=${join(work, 'repository')}`]
    await execute('mvn', ['--batch-mode', '--quiet', 'dependency:copy-dependencies', ...options], { cwd: work })
    await rename(join(work, 'jars'), jars)
  } catch (error) {
    if (existsSync(jars)) return // Another process got there first.
    const { stdout, message } = error as Error & { stdout?: string }
    throw new SluiceError('SOURCE_FAILED', `Maven could not fetch ${named}: ${stdout || message}`)
  } finally {
    await rm(work, { recursive: true, force: true })
  }
}

function jarsDir(cacheDir = '.cache', version = KAFKA_VERSION): string {
  return resolve(cacheDir, `kafka-${version}`)
}

/** What lets a lone broker serve groups and transactions, and start quickly. */
export const SMALL_CLUSTER = {
  'offsets.topic.replication.factor': 1,
  'offsets.topic.num.partitions': 1,
  'transaction.state.log.replication.factor': 1,
  'transaction.state.log.min.isr': 1,
  'transaction.state.log.num.partitions': 1,
  'share.coordinator.state.topic.replication.factor': 1,
  'share.coordinator.state.topic.min.isr': 1,
  'group.initial.rebalance.delay.ms': 0,
  'group.min.session.timeout.ms': 1000,
  'log.cleaner.dedupe.buffer.size': 8 << 20,
}

const CLUSTER_ID = 'c2x1aWNlLWxvY2FsLWthZg'
const START_TIMEOUT = 180_000
export const QUICK_JVM = ['-Xmx768m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData']
/** A broker under ZooKeeper logs the second. */
const STARTED = /Kafka Server started|KafkaServer id=\d+\] started/
const LOGGING = [
  'defaultLogLevel=warn',
  'log.kafka.server.KafkaRaftServer=info',
  'log.kafka.server.KafkaServer=info',
  'showDateTime=true',
].map((setting) => `-Dorg.slf4j.simpleLogger.${setting}`)

type Settings = Record<string, string | number | boolean>

/** For a broker that is also its cluster's only controller. Both addresses are on loopback. */
export const kraftSettings = (address: string, controller: string): Settings => ({
  ...SMALL_CLUSTER,
  'controller.listener.names': 'CONTROLLER',
  'process.roles': 'broker,controller',
  'controller.quorum.voters': `1@${controller}`,
  listeners: `PLAINTEXT://${address},CONTROLLER://${controller}`,
  'advertised.listeners': `PLAINTEXT://${address}`,
  'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT',
})

export interface LoneBroker {
  brokers: string[]
  /** Ends the broker and removes its data. */
  stop(): Promise<void>
}

/** Starts Apache Kafka on loopback. It ends with this process at the latest. */
export async function startLoneBroker(cacheDir: string): Promise<LoneBroker> {
  const classPath = await installKafka(cacheDir)
  const [address, controller] = (await reservePorts([0, 0])).map((port) => `${LOOPBACK}:${port}`)
  const dir = await mkdtemp(join(tmpdir(), 'sluice-kafka-'))
  const settings = { ...kraftSettings(address, controller), 'log.retention.ms': -1 }
  const node = new LocalKafkaNode(1, address, dir, classPath, settings, [])
  const stop = () => node.kill().then(() => rm(dir, { recursive: true, force: true }))
  await node.start().catch((error) => stop().then(() => Promise.reject(error)))
  return { brokers: [address], stop }
}

/** One Kafka process. */
export class LocalKafkaNode {
  private java: ChildProcess | undefined

  constructor(
    readonly id: number,
    readonly address: string,
    private readonly dir: string,
    private readonly classPath: string,
    /** A change takes effect at the next start. */
    readonly properties: Settings,
    /** Undefined under ZooKeeper, where a broker prepares its own storage. */
    private readonly formatOptions: string[] | undefined,
  ) {}

  get pid(): number | undefined {
    return this.java?.pid
  }

  /** Holds a folder for each partition. */
  get dataDir(): string {
    return join(this.dir, 'data')
  }

  /** Resolves once the broker serves requests. */
  async start(): Promise<void> {
    const config = await this.prepare()
    const logFile = join(this.dir, 'server.log')
    const log = await open(logFile, 'w')
    const java = spawn('java', this.javaArguments('kafka.Kafka', config), { stdio: ['ignore', log.fd, log.fd] })
    this.java = java
    await once(java, 'spawn').finally(() => log.close())
    endWithThisProcess(java)

    for (const deadline = Date.now() + START_TIMEOUT; ; await setTimeout(50)) {
      const running = this.isRunning()
      const output = await readFile(logFile, 'utf8')
      if (STARTED.test(output)) return
      if (running && Date.now() < deadline) continue
      await this.kill()
      throw new SluiceError('SOURCE_FAILED', `Kafka did not start on ${this.address}:\n${output.slice(-4000)}`)
    }
  }

  /** Shuts down in order, handing over the partitions that it leads. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    if (!this.java || !this.isRunning()) return
    const exit = once(this.java, 'exit')
    this.java.kill(signal)
    await exit
  }

  /** Ends at once, as in a crash. */
  kill(): Promise<void> {
    return this.stop('SIGKILL')
  }

  private isRunning(): boolean {
    return this.java?.exitCode === null && this.java.signalCode === null
  }

  private async prepare(): Promise<string> {
    const config = join(this.dir, 'server.properties')
    const data = this.dataDir
    const lines = Object.entries({ ...this.properties, 'node.id': this.id, 'log.dirs': data }).map(
      ([key, value]) => `${key}=${value}\n`,
    )
    await mkdir(this.dir, { recursive: true })
    await writeFile(config, lines.join('').replace(/[^\n -[\]-~]/g, javaEscape))
    if (this.formatOptions && !existsSync(join(data, 'meta.properties'))) {
      const format = ['format', '--cluster-id', CLUSTER_ID, '--config', config, ...this.formatOptions]
      await execute('java', this.javaArguments('kafka.tools.StorageTool', ...format))
    }
    return config
  }

  private javaArguments(...command: string[]): string[] {
    return [...QUICK_JVM, ...LOGGING, '-Djava.net.preferIPv4Stack=true', '-cp', this.classPath, ...command]
  }
}

/** Java reads a properties file as Latin-1, with backslash escapes. */
function javaEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
}
