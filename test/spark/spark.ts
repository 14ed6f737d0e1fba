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

/** Each format has its own Spark, whose pom.xml and requirements.txt are in `folder`. */
const FORMATS = {
  delta: {
    folder: '.',
    jars: here('../../.cache/spark-jars'),
    settings: {
      'spark.sql.extensions': 'io.delta.sql.DeltaSparkSessionExtension',
      'spark.sql.catalog.spark_catalog': 'org.apache.spark.sql.delta.catalog.DeltaCatalog',
      'spark.databricks.delta.snapshotPartitions': 1,
    },
  },
  iceberg: {
    folder: 'iceberg',
    jars: here('../../.cache/spark-iceberg-jars'),
    settings: { 'spark.sql.extensions': 'org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions' },
  },
}

/**
 * Keeps one Spark session for a test file. Returns a function that runs a statement and gives its rows in the form of
 * `readTable`. Needs Java and Maven.
 */
export function useSpark(format: keyof typeof FORMATS = 'delta') {
  const { folder, jars, settings } = FORMATS[format]
  let ask: (statement: string) => Promise<Record<string, unknown>[]>
  beforeAll(async () => {
    await fetchJars(here(`${folder}/pom.xml`), jars)
    const cwd = await mkdtemp(join(tmpdir(), 'sluice-spark-'))
    const env = { ...process.env, PYTHONPATH: here('../support/python') }
    const python = await pythonPath(here(`${folder}/requirements.txt`))
    const session = spawn(python, [here('session.py'), jars, JSON.stringify(settings)], { cwd, env })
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
