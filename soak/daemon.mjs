import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { appendFileSync, readdirSync, readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { sluice } from '../bench/tools.mjs'
import { endWithThisProcess } from '../dist/cli/demo/processes.js'

const STOP_PATIENCE = 90_000

/** `sluice run`, over all its restarts. Emits `committed`. */
export class Daemon extends EventEmitter {
  counts = { starts: 0, commits: 0, policyThrows: 0, refusedWrites: 0 }
  /** Each holds `at`, `mebibytes` and `files`. */
  samples = []
  #child
  #closed
  #isEnding = false

  constructor(name, config, logFile, problem) {
    super()
    Object.assign(this, { name, config, logFile, problem })
  }

  get pid() {
    return this.#child.pid
  }

  start() {
    const [node, ...args] = sluice('run', '-c', this.config)
    const child = spawn(node, args, { stdio: ['ignore', 'pipe', 'pipe'] })
    endWithThisProcess(child)
    this.counts.starts++
    this.#child = child
    this.#isEnding = false
    let lastLine
    createInterface(child.stdout).on('line', () => this.counts.policyThrows++)
    createInterface(child.stderr).on('line', (line) => {
      lastLine = line
      this.#read(line)
    })
    this.#closed = once(child, 'close').then(([status, signal]) => {
      if (!this.#isEnding) {
        this.problem(`${this.name} ended by itself with ${status ?? signal}: ${lastLine}`)
        this.start()
      }
      return status
    })
  }

  signal(name) {
    this.#child.kill(name)
  }

  /** Resolves to the exit status, or null if the signal itself ended it. */
  async end(signal) {
    this.#isEnding = true
    this.signal(signal)
    const timer = setTimeout(() => {
      this.problem(`${this.name} did not stop at ${signal}`)
      this.signal('SIGKILL')
    }, STOP_PATIENCE)
    return this.#closed.finally(() => clearTimeout(timer))
  }

  sample(at) {
    if (this.#child.exitCode !== null || this.#child.signalCode !== null) return
    const resident = /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${this.pid}/status`, 'utf8'))
    if (resident)
      this.samples.push({ at, mebibytes: resident[1] / 1024, files: readdirSync(`/proc/${this.pid}/fd`).length })
  }

  #read(line) {
    appendFileSync(this.logFile, `${line}\n`)
    if (line.includes('EFBIG')) this.counts.refusedWrites++
    // No fault of the campaign needs a person, or ends a worker.
    if (!line.startsWith('sluice: ') && !/^\{"level":(\d?[0-4]0|"(debug|info|warn)")/.test(line) && !this.#isEnding)
      this.problem(`${this.name} logged ${line}`)
    if (!line.includes('"msg":"committed"')) return
    this.counts.commits++
    this.emit('committed')
  }
}
