// Lands made-up events in a process of its own, and prints the most memory that it took, in MiB.
// node land-measured.mjs <folder> <config as JSON> <events> <bytes in each>
// The nth event has the schema id n, or 1 if there are bytes: it is one field of that many random ones.
import { randomFillSync } from 'node:crypto'
import { limitHeapGrowth } from '../../dist/cli/long-work.js'
import { parseConfig } from '../../dist/config/load.js'
import { silentLog } from '../../dist/core/log.js'
import { VALUE_LENGTH, varint } from '../../dist/core/slice.js'
import { runDaemon } from '../../dist/daemon/daemon.js'
import { MemorySource } from '../../dist/sources/memory.js'

const [folder, json, count, size] = process.argv.slice(2).map((text, at) => (at === 0 ? text : JSON.parse(text)))
limitHeapGrowth()

const source = new MemorySource()
const [partition] = source.createTopic('events')
partition.sliceSize = 1
partition.append(
  Array.from({ length: count }, (_, at) => {
    const prefix = Buffer.alloc(5)
    prefix.writeInt32BE(size > 0 ? 1 : at + 1, 1)
    return { value: Buffer.concat([prefix, varint(size)]) }
  }),
)

// The source holds one event at a time, as a broker's reply would.
const bytes = Buffer.alloc(size + 16)
const read = partition.read.bind(partition)
partition.read = (from) => {
  const reader = read(from)
  async function next() {
    const slice = await reader.next()
    if (!slice) return null
    randomFillSync(bytes, slice.bytes.copy(bytes))
    slice.spans[VALUE_LENGTH] += size
    return { ...slice, bytes }
  }
  return { next, close: reader.close }
}

const signal = new AbortController().signal
await runDaemon(parseConfig(json, folder), { log: silentLog, source, signal, untilCaughtUp: true })
console.log(process.resourceUsage().maxRSS / 1024)
