import { writeFile } from 'node:fs/promises'
import { JAVA, mavenProject } from '../jvm-peers.mjs'
import { python, pythonCommand } from '../tools.mjs'
import { SCHEMA } from './changes.mjs'

const flink = mavenProject('bench/peers/flink')
const OPENED = ['nio', 'util', 'lang'].map((name) => `--add-opens=java.base/java.${name}=ALL-UNNAMED`)

/**
 * A peer's `command` leaves the newest row of each key in the table `output`. The job also holds the `broker` and its filled
 * `topic`, Sluice's `log` of that topic, and the size of a `batch`. Sluice is to do `target` times as much in a CPU second.
 */
export const PEERS = {
  flink: {
    target: 5,
    needs: ['javac', 'mvn'],
    build: flink.build,
    async command({ broker, topic, output }) {
      await writeFile(`${output}.avsc`, JSON.stringify(SCHEMA))
      return [...JAVA, ...OPENED, '-cp', flink.classPath, 'FlinkUpsert', broker, topic, `${output}.avsc`, output]
    },
  },

  'delta-rs': {
    target: 10,
    async command({ log, batch, output }) {
      const columns = SCHEMA.fields.map(({ name }) => name)
      await python('batches.py', [log, `${batch}`, `${output}-batches`, ...columns])
      return pythonCommand('merge.py', [`${output}-batches`, output])
    },
  },
}
