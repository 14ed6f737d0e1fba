// Lands one large bad event, held only once, as a broker's reply holds it. Usage: land-large.mjs value|headers
import { loadConfig } from '../../../dist/config/load.js'
import { silentLog } from '../../../dist/core/log.js'
import { varint } from '../../../dist/core/slice.js'
import { runDaemon } from '../../../dist/daemon/daemon.js'
import { MemorySource } from '../../../dist/sources/memory.js'

const HEADERS = 5_000_000
const isValue = process.argv[2] === 'value'
const bytes = isValue
  ? Buffer.alloc(250 << 20, 'x')
  : Buffer.concat([Buffer.from('bad'), varint(HEADERS), Buffer.alloc(2 * HEADERS)])
const spans = isValue ? Int32Array.of(0, -1, 0, bytes.length, -1) : Int32Array.of(0, -1, 0, 3, 3)

const source = new MemorySource()
const [partition] = source.createTopic('events')
partition.append([{}])
const read = partition.read.bind(partition)
partition.read = (from) => {
  const reader = read(from)
  const next = () => reader.next().then((slice) => slice && { ...slice, bytes, spans, isNeverReused: true })
  return { ...reader, next }
}
const { signal } = new AbortController()
await runDaemon(await loadConfig('sluice.json'), { log: silentLog, source, signal, untilCaughtUp: true })
