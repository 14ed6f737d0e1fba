import { createHash, createHmac } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { inject, onTestFinished } from 'vitest'

export const PREFIX = 'catalogs/arn%3Aone%2Ftwo'

/**
 * The real catalog as a managed one would offer it: under a prefix, and with one name to a page.
 * @param intercept may answer a request with `[status, json]`; or give a function, which changes the catalog's answer
 */
export async function startGateway(intercept = (_request) => undefined) {
  const requests = []
  async function answer(incoming) {
    const url = new URL(incoming.url, gateway.url)
    const request = { method: incoming.method, url, headers: incoming.headers, body: await text(incoming) }
    requests.push(request)
    const own = await gateway.intercept(request)
    if (Array.isArray(own)) return [own[0], JSON.stringify(own[1])]
    if (url.pathname === '/v1/config') return [200, JSON.stringify({ defaults: {}, overrides: { prefix: PREFIX } })]
    if (!url.pathname.startsWith(`/v1/${PREFIX}/`)) return [404, '']
    const { method, body } = request
    const reply = await fetch(inject('catalog').url + url.pathname.replace(`/${PREFIX}`, ''), {
      method,
      body: body || undefined,
    })
    const json = await reply.text()
    if (!reply.ok || method !== 'GET' || !url.pathname.endsWith('/tables')) return [reply.status, own?.(json) ?? json]
    const { identifiers } = JSON.parse(json)
    const at = Number(url.searchParams.get('pageToken').replace('page ', ''))
    const next = at + 1 < identifiers.length ? `page ${at + 1}` : null
    return [200, JSON.stringify({ identifiers: identifiers.slice(at, at + 1), 'next-page-token': next })]
  }
  const server = createServer((incoming, outgoing) =>
    answer(incoming).then(
      ([status, body]) => outgoing.writeHead(status, { 'content-type': 'application/json' }).end(body),
      () => outgoing.destroy(),
    ),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => server.close().closeAllConnections())
  const gateway = { url: `http://127.0.0.1:${server.address().port}`, requests, intercept }
  return gateway
}

/** What the request's `authorization` must be, worked out without AWS's library. */
export function sigV4Of({ method, url, headers, body }, { accessKeyId, secretAccessKey, region, service }) {
  const sha256 = (content) => createHash('sha256').update(content).digest('hex')
  const hmac = (key, content) => createHmac('sha256', key).update(content).digest()
  const names = /SignedHeaders=([^,]+)/.exec(headers.authorization)?.[1] ?? 'host'
  const canonical = [
    method,
    url.pathname.split('/').map(encodeURIComponent).join('/'),
    Array.from(url.searchParams, (pair) => pair.map(encodeURIComponent).join('='))
      .sort()
      .join('&'),
    names
      .split(';')
      .map((name) => `${name}:${headers[name]}\n`)
      .join(''),
    names,
    sha256(body),
  ]
  const time = headers['x-amz-date'] ?? ''
  const scope = [time.slice(0, 8), region, service, 'aws4_request']
  const signed = ['AWS4-HMAC-SHA256', time, scope.join('/'), sha256(canonical.join('\n'))].join('\n')
  const signature = hmac(scope.reduce(hmac, `AWS4${secretAccessKey}`), signed).toString('hex')
  return `AWS4-HMAC-SHA256 Credential=${accessKeyId}/${scope.join('/')}, SignedHeaders=${names}, Signature=${signature}`
}
