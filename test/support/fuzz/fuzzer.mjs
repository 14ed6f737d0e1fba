import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { Worker } from 'node:worker_threads'

const NARROWING_PATIENCE = 10_000

const here = (path) => fileURLToPath(new URL(path, import.meta.url))

/** A build, on a thread of its own so that a loop without end can be stopped. */
class Build {
  constructor(checkout, output) {
    Object.assign(this, { checkout, output })
  }

  async land(folder, patience) {
    this.thread ??= new Worker(here('lander.mjs'), { workerData: { checkout: this.checkout } })
    this.thread.postMessage({ folder, output: this.output })
    try {
      await once(this.thread, 'message', { signal: AbortSignal.timeout(patience) })
    } catch (error) {
      await this.stop()
      throw new Error(`${this.checkout} ${error.name === 'AbortError' ? 'hangs' : `fails: ${error.stack}`}`)
    }
  }

  async stop() {
    await this.thread?.on('error', () => {}).terminate()
    this.thread = undefined
  }
}

/**
 * Has Python make the cases of test/support/python/fuzz_cases.py and judge how they land. The two take turns, and so
 * use one core. `against` is another built checkout, whose rows and causes must be the same.
 */
export class Fuzzer {
  constructor({ python, checkout = here('../../..'), against }) {
    this.folder = mkdtempSync(join(tmpdir(), 'sluice-fuzz-'))
    this.builds = [checkout, against].filter(Boolean).map((each, at) => new Build(each, join(this.folder, `out${at}`)))
    // A seed must give the same case in every run, whatever order sets have.
    const env = { ...process.env, PYTHONHASHSEED: '0' }
    this.judge = spawn(python, [here('../python/fuzz.py')], { env, stdio: ['pipe', 'pipe', 'inherit'] })
    this.ended = once(this.judge, 'close')
    this.judge.stdin.on('error', () => {})
    this.replies = createInterface({ input: this.judge.stdout })[Symbol.asyncIterator]()
  }

  async ask(request) {
    this.judge.stdin.write(`${JSON.stringify(request)}\n`)
    const { value, done } = await this.replies.next()
    const reply = done ? { error: 'Python has ended' } : JSON.parse(value)
    if (reply.error) throw new Error(reply.error)
    return reply
  }

  /** Resolves to `{ problems, counts, stricter }`. `tamper` changes the case behind the judge's back. */
  async run(kind, seed, { tamper, patience = 120_000, ...options } = {}) {
    const { folder, builds } = this
    let result
    try {
      await this.ask({ make: [folder, kind, seed, options] })
      if (tamper) this.plan = tamper(this.plan)
      for (const build of builds)
        await build.land(folder, patience).catch((error) => this.blame(build, error, patience))
      result = await this.ask({ check: [builds[0].output, builds[1]?.output ?? null] })
    } catch (error) {
      result = { problems: [error.message], counts: {}, stricter: {} }
    }
    return { ...result, problems: result.problems.map((problem) => `seed ${seed}, ${problem}`) }
  }

  get plan() {
    return JSON.parse(readFileSync(join(this.folder, 'case.json'), 'utf8'))
  }

  set plan(plan) {
    writeFileSync(join(this.folder, 'case.json'), JSON.stringify(plan))
  }

  /** A trap or a hang names no event, so this looks for the shortest start of the case that fails, and throws. */
  async blame(build, error, patience) {
    const { plan } = this
    const fails = (length) => {
      this.plan = { ...plan, order: plan.order.slice(0, length) }
      return build.land(this.folder, Math.min(patience, NARROWING_PATIENCE)).then(
        () => false,
        () => true,
      )
    }
    let [good, bad] = [0, plan.order.length]
    const isRepeatable = plan.files.length === 0 && (await fails(bad))
    while (isRepeatable && bad - good > 1) {
      const middle = (good + bad) >> 1
      if (await fails(middle)) bad = middle
      else good = middle
    }
    const where = isRepeatable ? 'with the events up to this one' : 'at an unknown event, of which this is the last'
    throw new Error((await this.ask({ describe: [bad - 1, `${where}, ${error.message}`] })).text)
  }

  async stop() {
    this.judge.kill()
    await Promise.all([this.ended, ...this.builds.map((build) => build.stop())])
    rmSync(this.folder, { recursive: true, force: true })
  }
}
