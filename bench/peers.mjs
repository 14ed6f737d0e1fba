import { writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { checkLetters } from './checks.mjs'
import { JVM_PEERS } from './jvm-peers.mjs'
import { execute, inProject, isInstalled, say, sluice } from './tools.mjs'

const RUST_TARGET = inProject('.cache/bench/rust')

/**
 * A peer's `command` lands the first `events` of a job's `topic` under `output`, a folder that does not exist yet. The
 * job also holds `broker`, `registry`, `group`, `partitions`, `eventBytes` and perhaps `partitionBy`.
 * `cannotRun` gives the reason why a peer sits a workload out. One that cannot be read from disk has its own `check`.
 * `likeSluice` is what to add to a job for the peer to use only the encodings that Sluice uses.
 */
const PEERS = {
  sluice: {
    async command({ broker, registry, group, topic, output, partitionBy }) {
      const config = {
        kafka: { brokers: [broker], groupId: group },
        schemaRegistry: { url: registry },
        store: { url: dirname(output) },
        datasets: [
          { name: basename(output), topics: [topic], partitionBy: partitionBy && partitionColumns(partitionBy) },
        ],
      }
      await writeFile(`${output}.json`, JSON.stringify(config, null, 2))
      return sluice('run', '--until-caught-up', '-c', `${output}.json`)
    },
    checkLetters,
  },

  rust: {
    needs: ['cargo', 'cc', 'c++', 'make'],
    build() {
      const manifest = inProject('bench/peers/rust/Cargo.toml')
      return execute([
        'cargo',
        'build',
        '--release',
        '--locked',
        '--config=build.rustflags=["-Ctarget-cpu=native"]',
        '--manifest-path',
        manifest,
        '--target-dir',
        RUST_TARGET,
      ])
    },
    cannotRun: ({ badShare, partitionBy }) =>
      (badShare && 'arrow-avro cannot take back a half-decoded row') ||
      (partitionBy?.buckets && 'it has no hash buckets'),
    likeSluice: { noDeltaEncoding: true },
    // Memory that mimalloc gave back to the system would have to be faulted in again.
    command: (job) => ['env', 'MIMALLOC_PURGE_DELAY=-1', join(RUST_TARGET, 'release/rust-loop'), JSON.stringify(job)],
  },

  ...JVM_PEERS,

  plain: {
    slow: true,
    flatOnly: true,
    mostEvents: 400_000,
    command: (job) => [process.execPath, inProject('bench/peers/plain.mjs'), JSON.stringify(job)],
  },
}

/** Sluice's `hour` is the hour of the day, so a folder for each hour takes the date as well. */
function partitionColumns({ type, source, buckets }) {
  return (type === 'hour' ? ['date', 'hour'] : [type]).map((type) => ({ type, source, buckets, name: `by_${type}` }))
}

export const PEER_NAMES = Object.keys(PEERS)

export function findPeer(name) {
  if (!PEER_NAMES.includes(name)) throw new Error(`No peer "${name}". Give some of: ${PEER_NAMES.join(', ')}`)
  const flatOnly = (workload) => workload.name !== 'flat' && 'it is set up for the flat workload only'
  return { name, cannotRun: PEERS[name].flatOnly ? flatOnly : undefined, ...PEERS[name] }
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
