import { randomBytes } from 'node:crypto'
import { createWriteStream } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { basename, dirname, join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { crc32 } from '@node-rs/crc32'
import { compressSync } from 'snappy'
import { varint } from '../dist/core/slice.js'
import { race } from './race.mjs'
import { say, sluice, withScratch } from './tools.mjs'
import { emptyTally, eventsOf, generate } from './workloads/generate.mjs'

/** The Java writer's default. */
const BLOCK_BYTES = 64_000
const REGISTRY_PREFIX = 5

const CODECS = {
  null: (data) => data,
  snappy(data) {
    const crc = Buffer.alloc(4)
    crc.writeUInt32BE(crc32(data))
    return Buffer.concat([compressSync(data), crc])
  },
}

const ingestPeer = {
  name: 'sluice',
  async command({ file, output }) {
    const config = { store: { url: dirname(output) }, datasets: [{ name: basename(output) }] }
    await writeFile(`${output}.json`, JSON.stringify(config))
    return sluice('ingest', file, '-c', `${output}.json`)
  },
}

/** Times `sluice ingest` on one container file that holds the workload's events. */
export const raceOnFile = (workload, rounds) =>
  withScratch('files', (scratch) => {
    const stage = {
      load: () => writeContainer(workload, join(scratch, 'events.avro')),
      job: (_workload, { file, events }) => ({ file, events, output: join(scratch, 'table') }),
    }
    return race(stage, workload, [ingestPeer], rounds)
  })

export async function writeContainer(workload, file) {
  say(`Writing ${workload.events.toLocaleString('en')} events of ${workload.name}`)
  const tally = emptyTally()
  await pipeline(container(workload, tally), createWriteStream(file))
  return { ...tally, file, bytes: tally.bytes - tally.events * REGISTRY_PREFIX }
}

function* container(workload, tally) {
  const sync = randomBytes(16)
  const sized = (bytes) => Buffer.concat([varint(bytes.length), bytes])
  const metadata = ['avro.schema', JSON.stringify(workload.versions[0].type), 'avro.codec', workload.fileCodec]
  const entries = metadata.map((text) => sized(Buffer.from(text)))
  yield Buffer.concat([Buffer.from('Obj\x01'), varint(2), ...entries, varint(0), sync])

  const block = (records) =>
    Buffer.concat([varint(records.length), sized(CODECS[workload.fileCodec](Buffer.concat(records))), sync])
  let records = []
  let size = 0
  for (const chunk of generate(workload, [0], tally)) {
    for (const { value } of eventsOf(chunk)) {
      records.push(value.subarray(REGISTRY_PREFIX))
      size += value.length - REGISTRY_PREFIX
      if (size < BLOCK_BYTES) continue
      yield block(records)
      records = []
      size = 0
    }
  }
  yield block(records)
}
