import http from 'node:http'
import https from 'node:https'
import type { Socket } from 'node:net'

/** Keeps connections to an endpoint alive, and ends one on which nothing has moved for `timeout` ms. */
export function agentFor(endpoint: string, timeout: number): http.Agent {
  const Agent = new URL(endpoint).protocol === 'https:' ? https.Agent : http.Agent
  class Impatient extends Agent {
    override createConnection(...parts: Parameters<http.Agent['createConnection']>) {
      const socket = super.createConnection(...parts) as Socket
      return socket.on('timeout', () => socket.destroy(new Error(`no answer in ${timeout} ms`)))
    }

    override reuseSocket(socket: Socket, request: http.ClientRequest) {
      super.reuseSocket(socket, request)
      // While it was idle, it had the time that the server allows for that.
      socket.setTimeout(timeout)
    }
  }
  return new Impatient({ keepAlive: true, timeout })
}
