import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { LOOPBACK } from './processes.ts'

export type DemoRegistry = Awaited<ReturnType<typeof startDemoRegistry>>

/** As much of a schema registry as the demo asks for, on loopback. Of a subject, it gives only the newest schema. */
export async function startDemoRegistry() {
  const entries: { id: number; subject: string; version: number; schema: string }[] = []

  function answer(path: string): [status: number, body: unknown] {
    if (path === '/subjects') return [200, [...new Set(entries.map(({ subject }) => subject))]]
    const [, kind, name] = /^\/(schemas\/ids|subjects)\/([^/?]+)/.exec(path) ?? []
    const found = entries.findLast(({ id, subject }) => name === (kind === 'subjects' ? subject : String(id)))
    return found ? [200, found] : [404, { error_code: kind === 'subjects' ? 40401 : 40403, message: 'Not found' }]
  }

  const server = createServer((request, response) => {
    const [status, body] = answer(request.url ?? '')
    response.writeHead(status, { 'content-type': 'application/vnd.schemaregistry.v1+json' }).end(JSON.stringify(body))
  })
  await once(server.listen(0, LOOPBACK), 'listening')
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    register(subject: string, schema: object) {
      const version = entries.filter((each) => each.subject === subject).length + 1
      return entries.push({ id: entries.length + 1, subject, version, schema: JSON.stringify(schema) })
    },
    schemas: () => entries.map(({ id, schema }): [number, object] => [id, JSON.parse(schema)]),
    stop: () => server.close().closeAllConnections(),
  }
}
