import { type ChildProcess, execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { mkdir, open, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { promisify } from 'node:util'
import { SluiceError } from '../core/errors.ts'
import { endWithThisProcess } from './servers.ts'

const CLUSTER_ID = 'c2x1aWNlLWxvY2FsLWthZg'
const START_TIMEOUT = 180_000
export const QUICK_JVM = ['-Xmx768m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData']
/** The second is the word of a broker under ZooKeeper. */
const STARTED = /Kafka Server started|KafkaServer id=\d+\] started/
const LOGGING = [
  'defaultLogLevel=warn',
  'log.kafka.server.KafkaRaftServer=info',
  'log.kafka.server.KafkaServer=info',
  'showDateTime=true',
].map((setting) => `-Dorg.slf4j.simpleLogger.${setting}`)

/** One Kafka process. */
export class LocalKafkaNode {
  private java: ChildProcess | undefined

  constructor(
    readonly id: number,
    readonly address: string,
    private readonly dir: string,
    private readonly classPath: string,
    /** A change takes effect at the next start. */
    readonly properties: Record<string, string | number | boolean>,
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
  stop(): Promise<void> {
    return this.end('SIGTERM')
  }

  /** Ends at once, as in a crash. */
  kill(): Promise<void> {
    return this.end('SIGKILL')
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    if (!this.java || !this.isRunning()) return
    const exit = once(this.java, 'exit')
    this.java.kill(signal)
    await exit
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
      await promisify(execFile)('java', this.javaArguments('kafka.tools.StorageTool', ...format))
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
