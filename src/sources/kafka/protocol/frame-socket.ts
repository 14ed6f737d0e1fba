import { connect, isIP, type Socket } from 'node:net'
import { connect as connectTls } from 'node:tls'
import type { BufferPool } from '../../../core/buffer-pool.ts'
import type { TlsOptions } from '../../../core/tls.ts'
import { LARGEST_BATCH } from '../batches/unpack.ts'
import { type Lease, leaseFrom } from './lease.ts'

/** What is kept of a reply that is too large: enough to see which partition is to blame, behind thousands that are empty. */
const HEAD_BYTES = 1 << 20
const LARGEST_REPLY = LARGEST_BATCH + HEAD_BYTES
const SMALLEST_REPLY = 4
const KEEP_ALIVE = 60_000
/** The first two bytes of a TLS alert. */
const TLS_ALERT = 0x1503

export interface Address {
  host: string
  port: number
}

/** Is told the size of a fetch's reply before its bytes come, and may hold them back until it has room. */
export type ReplyGate = (size: number) => Promise<unknown> | undefined

/**
 * Opens a socket whose size-prefixed replies are read straight into pooled buffers, with no copy on the way.
 * @param gate gives that of the awaited reply, if it has one. Of such a reply that is too large, the start is delivered
 */
export function openFrameSocket(
  address: Address,
  tls: TlsOptions | undefined,
  pool: BufferPool,
  onFrame: (frame: Lease) => void,
  gate?: () => ReplyGate | undefined,
): Socket {
  const prefix = Buffer.alloc(4)
  let frame: Lease | undefined
  let filled = 0
  let size = 0

  function received(count: number): boolean {
    // TLS hands over what it has decrypted, whatever has become of the socket.
    if (socket.destroyed) return false
    filled += count
    if (filled < (frame?.bytes ?? prefix).length) return true
    filled = 0
    if (frame) finishFrame(frame)
    else startFrame()
    return !socket.destroyed
  }

  function startFrame(): void {
    size = prefix.readUInt32BE(0)
    const admit = gate?.()
    if (size >= SMALLEST_REPLY && size <= LARGEST_REPLY) {
      // A buffer takes memory only as it fills.
      frame = leaseFrom(pool, size)
      const admitted = admit?.(size)
      if (admitted) socket.pause()
      void admitted?.then(() => socket.resume())
    } else if (admit && size > LARGEST_REPLY) frame = leaseFrom(pool, HEAD_BYTES)
    else if (size >>> 16 === TLS_ALERT) socket.destroy(new Error('it speaks TLS; set kafka.ssl'))
    else socket.destroy(new Error(`the reply claims ${size} bytes; is this a Kafka listener?`))
  }

  function finishFrame(whole: Lease): void {
    frame = undefined
    onFrame(whole)
    if (whole.bytes.length < size) socket.destroy(new Error(`the rest of a reply of ${size} bytes was refused`))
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
