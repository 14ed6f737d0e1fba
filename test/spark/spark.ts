import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { beforeAll } from 'vitest'
import { fetchJars } from '../support/maven.ts'
import { pythonPath } from '../support/python.ts'

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url))
const JARS = here('../../.cache/spark-jars')

/**
 * Keeps one Spark session for a test file. Returns a function that runs a statement and gives its rows in the form of
 * `readTable`. Needs Java and Maven.
 */
export function useSpark() {
  let ask: (statement: string) => Promise<Record<string, unknown>[]>
  beforeAll(async () => {
    await fetchJars(here('pom.xml'), JARS)
    const cwd = await mkdtemp(join(tmpdir(), 'sluice-spark-'))
    const env = { ...process.env, PYTHONPATH: here('../support/python') }
    const session = spawn(await pythonPath(here('requirements.txt')), [here('session.py'), JARS], { cwd, env })
    const ended = once(session, 'exit')
    let log = ''
    session.stderr.on('data', (text) => {
      log = `${log}${text}`.slice(-4000)
    })
    const answers = createInterface(session.stdout)[Symbol.asyncIterator]()
    ask = async (statement) => {
      session.stdin.write(`${JSON.stringify(statement)}\n`)
      const { done, value } = await answers.next()
      const { rows, error } = done ? { error: `Spark has ended:\n${log}` } : JSON.parse(value)
      return error ? Promise.reject(new Error(`${statement}\n${error}`)) : rows
    }
    return async () => {
      session.stdin.end()
      await ended
      await rm(cwd, { recursive: true, force: true })
    }
  })
  return (statement: string) => ask(statement)
}

/** A table as Spark's SQL names it. */
export const deltaAt = (path: string) => `delta.\`${path}\``
