import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { inProject, pythonEnvironment } from '../bench/tools.mjs'
import { endWithThisProcess } from '../dist/cli/demo/processes.js'
import { Mutex } from '../dist/core/concurrency.js'
import { PARTITIONS } from './topics.mjs'

/** One of the scripts in `python/`, which answers a line with a line. It stays, as its imports take seconds. */
class Script {
  #mutex = new Mutex()

  static async start(name, requirements) {
    const environment = pythonEnvironment(`test/support/python/${requirements}`)
    await environment.install()
    return new Script(environment.program('python'), inProject('soak/python', name))
  }

  constructor(python, script) {
    const env = { ...process.env, PYTHONPATH: inProject('test/support/python') }
    this.child = spawn(python, [script], { stdio: ['pipe', 'pipe', 'inherit'], env })
    endWithThisProcess(this.child)
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]()
  }

  call(name, args) {
    return this.#mutex.run(async () => {
      this.child.stdin.write(`${JSON.stringify({ name, args })}\n`)
      const items = []
      for (;;) {
        const { value = '{"error":"Python has ended"}' } = await this.lines.next()
        const { item, error, isOver } = JSON.parse(value)
        if (error) throw new Error(error)
        if (isOver) return items
        items.push(item)
      }
    })
  }
}

/** Other people's programs, which reach the servers past the faulty proxies. */
export class Readers {
  static async start(stage) {
    const scripts = {
      kafka: await Script.start('topics.py', 'requirements.txt'),
      delta: await Script.start('delta_tables.py', 'requirements.txt'),
      iceberg: await Script.start('iceberg_tables.py', 'iceberg-requirements.txt'),
    }
    return Object.assign(new Readers(), { stage, scripts })
  }

  /** A topic's committed events from a time on, decoded. */
  events(topic, since = 0) {
    const { kafka, events } = this.stage
    const args = { brokers: kafka.brokers, topic, partitions: PARTITIONS, schemas: events.schemas, since }
    return this.scripts.kafka.call('events', args)
  }

  /** @param table has `deployment`, `format` and `name` */
  rows(table, since = 0) {
    return this.#call('rows', table, { since })
  }

  /** What another engine's upkeep does to a table. */
  maintain(table, work) {
    return this.#call('maintain', table, { work })
  }

  stop() {
    for (const { child } of Object.values(this.scripts)) child.kill('SIGKILL')
  }

  #call(name, { deployment, format, name: table }, args) {
    const { s3, catalog } = this.stage
    const place = { endpoint: s3.endpoint, catalog: catalog.url, namespace: deployment.name, lake: deployment.lake }
    return this.scripts[format].call(name, { place: { ...place, table }, ...args })
  }
}
