import { createHash, timingSafeEqual } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import { isIP } from 'node:net'
import { hostname } from 'node:os'
import type { Config } from '../config/load.ts'
import { ConfigError } from '../core/errors.ts'
import { UnknownLetterError } from '../operations/letters/query.ts'
import type { Scope } from '../operations/scope.ts'
import type { Html } from './html.ts'
import { createPages, NO_LETTERS } from './pages.ts'
import { failure, layout, problem } from './views/parts.ts'

const ASSETS = new Map([
  ['/console.css', 'text/css'],
  ['/console.js', 'text/javascript'],
  ['/morph.js', 'text/javascript'],
  ['/icon.svg', 'image/svg+xml'],
])

/** Even if an event's text did become markup, it could neither run nor load nor send anything. */
const HEADERS = {
  'content-security-policy':
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
}

/** Answers the console's requests, for a server that listens on the config's `http.host`. It only reads. */
export function createConsole(config: Config, scope: Scope = {}) {
  const pages = createPages(config, scope)

  return async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const send = (status: number, body: string, type = 'text/plain', headers = {}) =>
      void response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8`, ...headers }).end(body)

    const access = accessOf(request.headers, config.http)
    if (access === 'wrong host')
      return send(
        403,
        'The Host header does not name this machine. To reach the console by another name, set http.token.\n',
      )
    if (access === 'needs token') {
      const challenge = { 'www-authenticate': 'Basic realm="Sluice", charset="UTF-8"' }
      return send(401, 'Give http.token as the password, with any user name.\n', 'text/plain', challenge)
    }
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return send(405, 'The console only reads.\n', 'text/plain', { allow: 'GET, HEAD' })

    const [, path, query] = /^([^?]*)(.*)$/s.exec(request.url ?? '') as RegExpExecArray
    const type = ASSETS.get(path)
    if (type) return send(200, await readFile(new URL(`assets${path}`, import.meta.url), 'utf8'), type)
    const page = pages.get(path)
    if (!page) return send(404, 'There is no such page.\n')

    const show = (status: number, body: Html) =>
      send(status, (page.title ? layout(page.title, config.store.url, body) : body).text, 'text/html')
    const seesLetters = access === 'all'
    if (page.holdsLetters && !seesLetters) return show(403, problem(NO_LETTERS))
    const gone = new AbortController()
    response.once('close', () => gone.abort())
    try {
      show(200, await page.render({ parameters: new URLSearchParams(query), seesLetters, signal: gone.signal }))
    } catch (error) {
      const status = error instanceof UnknownLetterError ? 404 : error instanceof ConfigError ? 400 : 500
      show(status, failure(error))
    }
  }
}

type Access = 'all' | 'no letters' | 'needs token' | 'wrong host'

const isLoopback = (host: string) =>
  host === 'localhost' || host === '::1' || (isIP(host) === 4 && host.startsWith('127.'))

/**
 * Without a token, a name that is not this machine's is refused: another site can point its own name at this
 * address, and have a visitor's browser read the answers. That site cannot know a token, so with one any name will do.
 */
function accessOf(headers: IncomingHttpHeaders, { host, token }: Config['http']): Access {
  if (token !== undefined) return isSame(tokenIn(headers.authorization), token) ? 'all' : 'needs token'
  const [, bracketed, plain] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/.exec(headers.host?.toLowerCase() ?? '') ?? []
  const asked = bracketed ?? plain ?? ''
  if (isLoopback(host)) return isLoopback(asked) ? 'all' : 'wrong host'
  const isOwn = isIP(asked) > 0 || ['localhost', host, hostname()].some((name) => name.toLowerCase() === asked)
  return isOwn ? 'no letters' : 'wrong host'
}

/** A bearer token, or the password that a browser's sign-in box sends. */
function tokenIn(authorization = ''): string {
  const [scheme, credentials = ''] = authorization.split(' ')
  if (scheme.toLowerCase() === 'bearer') return credentials
  const pair = scheme.toLowerCase() === 'basic' ? Buffer.from(credentials, 'base64').toString() : ''
  return pair.slice(pair.indexOf(':') + 1)
}

const digest = (text: string) => createHash('sha256').update(text).digest()
const isSame = (a: string, b: string) => timingSafeEqual(digest(a), digest(b))
