import { writeFile } from 'node:fs/promises'
import { basename, dirname } from 'node:path'
import { namespaceAt } from './catalog.mjs'
import { checkLetters } from './checks.mjs'
import { JVM_PEERS } from './jvm-peers.mjs'
import { RUST_PEERS } from './rust-peers.mjs'
import { inProject, isInstalled, say, sluice } from './tools.mjs'

const HASH_KEY = 'the key of the benchmark, which is no secret'

/**
 * A peer's `command` lands the first `events` of a job's `topic` under `output`, a folder that does not exist yet. The
 * job also holds `broker`, `registry`, `group`, `format`, `partitions`, `eventBytes`, and perhaps `partitionBy` and `hashed`.
 * `isFor` picks the workloads that concern a peer: by default, those that hash nothing. `cannotRun` gives the reason why
 * it sits one of them out. One that cannot be read from disk has its own `check`. `checkAs` is what to add to a job for
 * summarize.py, and `likeSluice` what to add for the peer to use only the encodings that Sluice uses.
 */
const PEERS = {
  sluice: { isFor: () => true, command: sluiceCommand, checkLetters },

  unhashed: {
    isFor: ({ hashed }) => hashed !== undefined,
    command: (job) => sluiceCommand({ ...job, hashed: undefined }),
    checkAs: { hashKey: HASH_KEY },
  },

  iceberg: {
    only: ['flat'],
    needs: ['java', 'mvn'],
    command: async (job) => sluiceCommand({ ...job, catalog: await namespaceAt(job.output, job.group) }),
  },

  ...RUST_PEERS,
  ...JVM_PEERS,

  plain: {
    slow: true,
    only: ['flat'],
    mostEvents: 400_000,
    command: (job) => [process.execPath, inProject('bench/peers/plain.mjs'), JSON.stringify(job)],
  },
}

async function sluiceCommand({ broker, registry, group, topic, output, partitionBy, hashed, catalog }) {
  const dataset = {
    name: basename(output),
    topics: [topic],
    format: catalog && 'iceberg',
    partitionBy: partitionBy && partitionColumns(partitionBy),
    ...(hashed && { fields: { [hashed]: 'hash', _key: 'keep' }, hashKey: HASH_KEY }),
  }
  const config = {
    kafka: { brokers: [broker], groupId: group },
    schemaRegistry: { url: registry },
    store: { url: catalog ? output : dirname(output) },
    catalog,
    datasets: [dataset],
  }
  await writeFile(`${output}.json`, JSON.stringify(config, null, 2))
  return sluice('run', '--until-caught-up', '-c', `${output}.json`)
}

/** Sluice's `hour` is the hour of the day, so a folder for each hour takes the date as well. */
function partitionColumns({ type, source, buckets }) {
  return (type === 'hour' ? ['date', 'hour'] : [type]).map((type) => ({ type, source, buckets, name: `by_${type}` }))
}

export const PEER_NAMES = Object.keys(PEERS)

export function findPeer(name) {
  if (!PEER_NAMES.includes(name)) throw new Error(`No peer "${name}". Give some of: ${PEER_NAMES.join(', ')}`)
  const { only } = PEERS[name]
  const cannotRun = ({ name }) => only && !only.includes(name) && `it is set up for ${only.join(', ')} only`
  return { name, isFor: ({ hashed }) => !hashed, cannotRun, ...PEERS[name] }
}

/** Returns the peers whose tools are installed. */
export async function buildPeers(peers) {
  const ready = []
  for (const peer of peers) {
    const missing = peer.needs?.find((tool) => !isInstalled(tool))
    if (missing) {
      say(`Skipping ${peer.name}: ${missing} is not on the PATH`)
      continue
    }
    if (peer.build) say(`Building ${peer.name} (minutes, the first time)`)
    await peer.build?.()
    ready.push(peer)
  }
  return ready
}
