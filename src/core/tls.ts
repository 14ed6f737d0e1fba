import type { SecureContext } from 'node:tls'
import { messageOf } from './errors.ts'

/** What a TLS client trusts, and the certificate that it presents. */
export interface TlsOptions {
  secureContext: SecureContext
  rejectUnauthorized: boolean
}

/** Is asked before each connection, since certificates are renewed while a daemon runs. Never rejects. */
export type Tls = () => Promise<TlsOptions>

const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|CERT_SIGNATURE_FAILURE/
const OURS_REFUSED = /alert (bad certificate|certificate \w+|unknown ca|handshake failure)/

/** Words a socket's error, with the remedy if TLS is the cause. `key` is where the config sets TLS for this peer. */
export function explainSocketError(error: NodeJS.ErrnoException, key?: string): string {
  const { code = '' } = error
  const message = messageOf(error)
  const alert = OURS_REFUSED.exec(message)?.[1]
  if (key && UNTRUSTED.test(code)) return `its certificate is not trusted (${message}); name its CA's file in ${key}.ca`
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') return `its certificate is for another host (${message})`
  if (key && alert) return `it wants a client certificate that it trusts (${alert}); check ${key}.cert and ${key}.key`
  if (/before secure TLS connection|wrong version number|packet length too long/.test(message)) {
    return 'it did not complete the TLS handshake; is this a port without TLS?'
  }
  // Node reports a host with several addresses as one error without a message.
  return message || code
}
