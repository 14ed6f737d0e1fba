import { startRelay } from '../../sandbox/relay.mjs'
import { LOOPBACK } from '../../src/cli/demo/processes.ts'
import { parseAddress } from '../../src/sources/kafka/protocol/link.ts'

const KEYS = {
  Fetch: 1,
  ListOffsets: 2,
  Metadata: 3,
  OffsetCommit: 8,
  OffsetFetch: 9,
  FindCoordinator: 10,
  JoinGroup: 11,
  Heartbeat: 12,
  LeaveGroup: 13,
  SyncGroup: 14,
  DescribeGroups: 15,
  ApiVersions: 18,
  OffsetForLeaderEpoch: 23,
}
const NAMES = new Map(Object.entries(KEYS).map(([name, key]) => [key, name]))

/**
 * Stands in for a lone broker, and offers no more than the `newest` version of each request named there: -1 for none.
 * It hangs up on a later one, as brokers do.
 */
export async function startKafkaProxy(broker, newest = {}) {
  const { port } = parseAddress(broker)
  const relay = await startRelay(port, (client, server) => {
    const awaited = []
    onFrames(client, (frame) => {
      const [api, version] = [NAMES.get(frame.readInt16BE(4)), frame.readInt16BE(6)]
      const request = { api, version, clientId: frame.toString('utf8', 14, 14 + frame.readInt16BE(12)) }
      proxy.requests.push(request)
      if (version > proxy.newest[api]) {
        proxy.refused.push(request)
        return void client.destroy()
      }
      awaited.push(api)
      server.write(frame)
    })
    onFrames(server, (frame) => {
      const api = awaited.shift()
      if (api === 'Fetch') proxy.fetchedBytes += frame.length
      if (api === 'Metadata' || api === 'FindCoordinator') renamePort(frame, port, relay.port)
      client.write(api === 'ApiVersions' ? limitVersions(frame, proxy.newest) : frame)
    })
  })
  const brokers = [`${LOOPBACK}:${relay.port}`]
  const proxy = { relay, stop: relay.stop, brokers, newest, requests: [], refused: [], fetchedBytes: 0 }
  return proxy
}

/** Each with its length. */
function onFrames(socket, handle) {
  let rest = Buffer.alloc(0)
  socket.on('data', (chunk) => {
    rest = Buffer.concat([rest, chunk])
    while (rest.length >= 4 && rest.length >= 4 + rest.readInt32BE(0)) {
      const frame = rest.subarray(0, 4 + rest.readInt32BE(0))
      rest = rest.subarray(frame.length)
      handle(frame)
    }
  })
}

/** In every version of these replies, a port follows its host. */
function renamePort(frame, from, to) {
  const at = frame.indexOf(Buffer.concat([Buffer.from(LOOPBACK), Buffer.from([0, 0, from >> 8, from & 255])]))
  if (at >= 0) frame.writeInt32BE(to, at + LOOPBACK.length)
}

/** For the reply's versions 0 to 2, which kafkajs asks for. */
function limitVersions(frame, newest) {
  const [start, end] = [14, 14 + frame.readInt32BE(10) * 6]
  const entries = []
  for (let at = start; at < end; at += 6) {
    const entry = frame.subarray(at, at + 6)
    const limit = Math.min(newest[NAMES.get(entry.readInt16BE(0))] ?? Infinity, entry.readInt16BE(4))
    entry.writeInt16BE(Math.min(entry.readInt16BE(2), limit), 2)
    entry.writeInt16BE(limit, 4)
    if (limit >= 0) entries.push(entry)
  }
  const limited = Buffer.concat([frame.subarray(0, start), ...entries, frame.subarray(end)])
  limited.writeInt32BE(limited.length - 4, 0)
  limited.writeInt32BE(entries.length, 10)
  return limited
}
