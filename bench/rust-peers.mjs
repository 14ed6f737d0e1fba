import { existsSync } from 'node:fs'
import { mkdir, realpath, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { messagesSource } from './peers/rust/messages.mjs'
import { digest, execute, inProject } from './tools.mjs'
import { findWorkload, WORKLOADS } from './workloads/index.mjs'

const TARGET = inProject('.cache/bench/rust')
const isProtobuf = ({ format }) => format === 'PROTOBUF'

async function build() {
  const workloads = Object.keys(WORKLOADS).map(findWorkload).filter(isProtobuf)
  const source = messagesSource(workloads.map(({ versions }) => versions[0].type))
  await mkdir(TARGET, { recursive: true })
  const messages = join(await realpath(TARGET), `messages-${digest(source)}.rs`)
  // A newer file would have cargo build again.
  if (!existsSync(messages)) await writeFile(messages, source)
  await execute([
    ...['env', `PROST_MESSAGES=${messages}`, 'cargo', 'build', '--release', '--locked'],
    '--config=build.rustflags=["-Ctarget-cpu=native"]',
    ...['--manifest-path', inProject('bench/peers/rust/Cargo.toml'), '--target-dir', TARGET],
  ])
}

/** One program, which is given its decoder by the job's format. */
const loopWith = (decoders) => ({
  needs: ['cargo', 'cc', 'c++', 'make'],
  build,
  command: (job) => [
    // Memory that mimalloc gave back to the system would have to be faulted in again.
    ...['env', 'MIMALLOC_PURGE_DELAY=-1', join(TARGET, 'release/rust-loop')],
    JSON.stringify({ ...job, decoder: decoders[job.format] }),
  ],
})

export const RUST_PEERS = {
  rust: {
    ...loopWith({ AVRO: 'arrow-avro', PROTOBUF: 'ptars-core', JSON: 'arrow-json' }),
    cannotRun: ({ badShare, partitionBy }) =>
      (badShare && 'arrow-avro cannot take back a half-decoded row') ||
      (partitionBy?.buckets && 'it has no hash buckets'),
    likeSluice: { noDeltaEncoding: true },
  },
  prost: { ...loopWith({ PROTOBUF: 'prost' }), isFor: isProtobuf },
}
