import { once } from 'node:events'
import { Agent, createServer, request } from 'node:http'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { setTimeout } from 'node:timers/promises'
import { LOOPBACK } from '../dist/cli/demo/processes.js'

/**
 * @typedef {object} ProxyFault
 * @property {number} [delay] Milliseconds to hold the request back.
 * @property {{ status: number; code?: string; message?: string; body?: string; headers?: object }} [refuse]
 *   An answer in place of passing the request on: an error in XML if it has a code, or else as given.
 * @property {string} [answer] The XML of a good answer, in place of passing the request on.
 * @property {(text: string) => string} [rewrite] Changes the text of the target's answer.
 * @property {boolean} [repeat] The request is passed on twice, and gets the second answer.
 * @property {'lost' | 'cut' | 'late' | 'stalled'} [reply]
 *   The request takes effect, but the connection is dropped before the reply (`lost`), in its body (`cut`), or even
 *   before the request is passed on (`late`); or the body stops coming (`stalled`).
 */

/**
 * Picks a request's fault, if any. It may also change the headers.
 *
 * @typedef {(request: import('node:http').IncomingMessage) => ProxyFault | undefined} ProxyPlan
 */

/**
 * @typedef {object} FaultyProxy
 * @property {string} endpoint
 * @property {ProxyPlan} plan
 * @property {() => Promise<unknown>} settle Waits for the late requests.
 * @property {() => Promise<void>} stop
 */

/** An HTTP proxy on loopback in front of an object store. It keeps the Host header, which is signed. */
export async function startFaultyProxy(target, plan = () => undefined) {
  const agent = new Agent({ keepAlive: true })
  const open = new Set()

  async function serve(incoming, outgoing) {
    const { delay, refuse, answer: xml, rewrite, repeat, reply } = proxy.plan(incoming) ?? {}
    const [body] = await Promise.all([incoming.toArray(), delay && reply !== 'late' && setTimeout(delay)])
    const respond = (status, content, headers) =>
      void outgoing.writeHead(status, { 'content-type': 'application/xml', ...headers }).end(content)
    if (refuse) {
      const { status, code, message = 'injected', headers } = refuse
      return respond(
        status,
        code ? `<Error><Code>${code}</Code><Message>${message}</Message></Error>` : refuse.body,
        headers,
      )
    }
    if (xml) return respond(200, xml)
    if (reply === 'late') {
      outgoing.destroy()
      await setTimeout(delay)
    }
    const passOn = async () => {
      const onward = request(target, { agent, method: incoming.method, path: incoming.url, headers: incoming.headers })
      // The target may answer and hang up before it has read the body.
      onward.on('error', () => {})
      for (const chunk of body) onward.write(chunk)
      return (await once(onward.end(), 'response'))[0]
    }
    if (repeat) await text(await passOn())
    const answer = await passOn()
    if (rewrite) return respond(answer.statusCode, rewrite(await text(answer)))
    outgoing.writeHead(answer.statusCode, answer.headers)
    if (!reply) return pipeline(answer, outgoing)
    const bytes = Buffer.concat(await answer.toArray())
    const half = bytes.subarray(0, bytes.length >> 1)
    if (reply === 'lost' || reply === 'late' || half.length === 0) outgoing.destroy()
    else outgoing.write(half, () => reply === 'cut' && outgoing.destroy())
  }

  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, outgoing) => {
    const serving = serve(incoming, outgoing).catch(() => outgoing.destroy())
    open.add(serving)
    void serving.then(() => open.delete(serving))
  })
  await once(server.listen(0, LOOPBACK), 'listening')
  const proxy = {
    endpoint: `http://${LOOPBACK}:${server.address().port}`,
    plan,
    settle: () => Promise.all(open),
    async stop() {
      server.close().closeAllConnections()
      await proxy.settle()
      agent.destroy()
    },
  }
  return proxy
}
