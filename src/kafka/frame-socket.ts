import { connect, isIP, type Socket } from 'node:net'
import { connect as connectTls } from 'node:tls'
import type { TlsOptions } from '../core/tls.ts'
import type { BufferPool, Lease } from './buffer-pool.ts'

const LARGEST_REPLY = 256 << 20
const SMALLEST_REPLY = 4
const KEEP_ALIVE = 60_000
/** The first two bytes of a TLS alert. */
const TLS_ALERT = 0x1503

export interface Address {
  host: string
  port: number
}

/** Opens a socket whose size-prefixed replies are read straight into pooled buffers, with no copy on the way. */
export function openFrameSocket(
  address: Address,
  tls: TlsOptions | undefined,
  pool: BufferPool,
  onFrame: (frame: Lease) => void,
): Socket {
  const prefix = Buffer.alloc(4)
  let frame: Lease | undefined
  let filled = 0

  function received(count: number): boolean {
    filled += count
    if (filled < (frame?.bytes ?? prefix).length) return true
    filled = 0
    if (frame) {
      const whole = frame
      frame = undefined
      onFrame(whole)
      return true
    }
    const size = prefix.readUInt32BE(0)
    if (size >= SMALLEST_REPLY && size <= LARGEST_REPLY) frame = pool.lease(size)
    else if (size >>> 16 === TLS_ALERT) socket.destroy(new Error('it speaks TLS; set kafka.ssl'))
    else socket.destroy(new Error(`the reply claims ${size} bytes; is this a Kafka listener?`))
    return frame !== undefined
  }

  const options = {
    ...address,
    onread: { buffer: () => (frame?.bytes ?? prefix).subarray(filled), callback: received },
  }
  // Hosted clusters route by the server name, which Node sends only when told to.
  const servername = isIP(address.host) ? undefined : address.host
  const socket: Socket = tls ? connectTls({ ...options, ...tls, servername }) : connect(options)
  return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE)
}
