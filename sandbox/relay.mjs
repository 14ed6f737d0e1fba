import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { LOOPBACK } from '../dist/cli/demo/processes.js'

/** Passes connections on to a port of loopback, as `splice` joins their sockets. */
export async function startRelay(port, splice = (client, server) => client.pipe(server).pipe(client)) {
  const sockets = new Set()
  const listener = createServer((client) => {
    if (relay.isCut) return void client.destroy()
    const server = connect(port, LOOPBACK)
    for (const socket of [client, server]) {
      sockets.add(socket.setNoDelay())
      socket.on('error', () => {}).on('close', () => [sockets.delete(socket), client.destroy(), server.destroy()])
    }
    splice(client, server)
  })
  await once(listener.listen(0, LOOPBACK), 'listening')
  const relay = {
    port: listener.address().port,
    isCut: false,
    dropConnections() {
      for (const socket of sockets) socket.destroy()
    },
    cut() {
      relay.isCut = true
      relay.dropConnections()
    },
    stop() {
      relay.cut()
      listener.close()
    },
  }
  return relay
}
