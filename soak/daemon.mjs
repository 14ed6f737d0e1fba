import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { inProject, sluice } from '../bench/tools.mjs'
import { endWithThisProcess } from '../dist/cli/demo/processes.js'

const STOP_PATIENCE = 90_000

/** `sluice run`, over all its restarts. Emits `committed`. */
export class Daemon extends EventEmitter {
  counts = { starts: 0, commits: 0, policyFaults: 0, refusedWrites: 0 }
  /** Each holds `at`, `mebibytes` and `files`. */
  samples = []
  #child
  #closed
  #isEnding = false

  constructor(name, config, dir, problem) {
    super()
    Object.assign(this, {
      name,
      config,
      logFile: join(dir, `${name}.log`),
      clockFile: join(dir, `${name}.clock`),
      problem,
    })
    this.setClockError(0)
  }

  get pid() {
    return this.#child.pid
  }

  start() {
    const [node, ...args] = sluice('run', '-c', this.config)
    const child = spawn(node, ['--import', inProject('soak/clock.mjs'), ...args], {
      stdio: ['ignore', 'pipe', 'pipe'],
      env: { ...process.env, SOAK_CLOCK_ERROR: this.clockFile },
    })
    endWithThisProcess(child)
    this.counts.starts++
    this.#child = child
    this.#isEnding = false
    let lastLine
    createInterface(child.stdout).on('line', () => this.counts.policyFaults++)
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

  /** Resolves at its next commit, or after that long. */
  untilCommit(patience) {
    return once(this, 'committed', { signal: AbortSignal.timeout(patience) }).catch(() => {})
  }

  setClockError(ms) {
    writeFileSync(this.clockFile, `${ms}`)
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
    // No fault of the campaign ends a worker, and only an unclean election needs a person.
    const isExpected = /^sluice: |^\{"level":(\d?[0-4]0|"(debug|info|warn)")|"topic":"users".*"POSITION_LOST"/.test(
      line,
    )
    if (!isExpected && !this.#isEnding) this.problem(`${this.name} logged ${line}`)
    if (!line.includes('"msg":"committed"')) return
    this.counts.commits++
    this.emit('committed')
  }
}
