import { once } from 'node:events'
import { createServer } from 'node:https'
import tls from 'node:tls'
import { onTestFinished, vi } from 'vitest'
import { makeCertificates } from '../support/certificates.ts'

/** Starts a store whose every object holds the request's Authorization header, and that this process trusts. Returns its endpoint. */
export async function startAuthorizationEcho(): Promise<string> {
  const pems = makeCertificates()
  const server = createServer({ cert: pems['server.pem'], key: pems['server.key'] }, ({ headers }, response) =>
    response.setHeader('etag', '1').end(headers.authorization),
  )
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { connect } = tls
  const trusting = vi.spyOn(tls, 'connect').mockImplementation((options) => connect({ ...options, ca: pems['ca.pem'] }))
  onTestFinished(() => {
    trusting.mockRestore()
    server.close().closeAllConnections()
  })
  return `https://127.0.0.1:${server.address().port}`
}
