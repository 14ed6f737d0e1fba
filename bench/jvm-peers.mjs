import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { rename, writeFile } from 'node:fs/promises'
import { delimiter, join } from 'node:path'
import { namespaceAt } from './catalog.mjs'
import { connectSettings } from './peers/connect/settings.mjs'
import { digest, execute, inProject, pythonEnvironment } from './tools.mjs'

/** The serial collector costs the least CPU, and the less often it runs the better. */
export const JAVA = ['java', '-XX:+UseSerialGC', '-Xmn256m']

/** The jars that a folder's pom.xml names, and the classes of its Java files. */
export function mavenProject(folder) {
  const source = inProject(folder)
  const home = inProject('.cache/bench', `maven-${digest(readFileSync(join(source, 'pom.xml')))}`)
  const [jars, classes] = [join(home, 'jars'), join(home, 'classes')]
  const classPath = [classes, source, join(jars, '*')].join(delimiter)
  async function fetch() {
    if (existsSync(jars)) return
    await execute(['mvn', '-B', '-q', '-f', source, 'dependency:copy-dependencies', `-DoutputDirectory=${jars}.new`])
    await rename(`${jars}.new`, jars)
  }
  async function build() {
    await fetch()
    const files = readdirSync(source).filter((name) => name.endsWith('.java'))
    await execute(['javac', '-proc:none', '-cp', classPath, '-d', classes, ...files.map((name) => join(source, name))])
  }
  return { jars, classPath, fetch, build }
}

const loop = mavenProject('bench/peers/java')
const connect = mavenProject('bench/peers/connect')
// Spark and Delta are those that the tests read tables with.
const sparkProjects = ['test/spark', 'bench/peers/spark'].map(mavenProject)
const pyspark = pythonEnvironment('test/spark/requirements.txt')

async function connectCommand(job) {
  const files = []
  for (const [name, settings] of Object.entries(connectSettings(job))) {
    files.push(`${job.output}.${name}.properties`)
    const lines = Object.entries(settings).map((entry) => entry.join('='))
    await writeFile(files.at(-1), lines.join('\n'))
  }
  const quiet = '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'
  const table = join(job.output, job.catalog ? 'events' : 'bench/events')
  return [...JAVA, quiet, '-cp', connect.classPath, 'ConnectRun', ...files, table, `${job.events}`]
}

export const JVM_PEERS = {
  java: {
    slow: true,
    needs: ['javac', 'mvn'],
    build: loop.build,
    cannotRun: ({ format }) => format !== 'AVRO' && 'it reads only Avro',
    command: (job) => [...JAVA, '-cp', loop.classPath, 'JavaLoop', JSON.stringify(job)],
  },

  connect: {
    slow: true,
    only: ['flat', 'protobuf-flat', 'json-flat'],
    needs: ['javac', 'mvn'],
    build: connect.build,
    command: connectCommand,
  },

  'connect-rest': {
    slow: true,
    only: ['flat'],
    needs: ['javac', 'mvn'],
    build: connect.build,
    command: async (job) => connectCommand({ ...job, catalog: await namespaceAt(job.output, job.group) }),
  },

  spark: {
    slow: true,
    only: ['flat'],
    needs: ['java', 'mvn'],
    async build() {
      await pyspark.install()
      for (const project of sparkProjects) await project.fetch()
    },
    // spark-submit becomes the JVM, which waits for the Python driver, so the CPU time of both is counted.
    command: (job) => [
      ...['env', 'SPARK_LOCAL_IP=127.0.0.1', `PYSPARK_PYTHON=${pyspark.program('python')}`],
      ...[`PYSPARK_DRIVER_PYTHON=${pyspark.program('python')}`, pyspark.program('spark-submit')],
      ...['--properties-file', inProject('bench/peers/spark/spark.properties')],
      ...['--jars', sparkProjects.map(({ jars }) => join(jars, '*.jar')).join(',')],
      ...[inProject('bench/peers/spark/stream.py'), JSON.stringify(job)],
    ],
  },
}
