import { createReadStream } from 'node:fs'
import { unescape as percentDecode } from 'node:querystring'
import { messageOf } from '../../core/errors.ts'
import { type HttpClient, readAtMost } from '../../core/http.ts'
import { MAX_SCHEMA_BYTES, SchemaUnavailableError } from '../../core/schema-lookup.ts'
import { tooLarge, UnusableSchemaError } from './replies.ts'

const MAX_REDIRECTS = 5
const REDIRECTS = [301, 302, 303, 307, 308]

/** Fetches the schema that an event names by URL. The URL is part of the event, so no message quotes it. */
export async function fetchSchemaUrl(text: string, allowed: readonly URL[], http: HttpClient): Promise<string> {
  let url = URL.canParse(text) ? new URL(text) : undefined
  for (let redirects = 0; ; redirects++) {
    const target = url
    const prefix = target && allowed.find((each) => covers(each, target))
    if (!target || !prefix) {
      const what = redirects === 0 ? 'is not' : 'redirects to a place that is not'
      throw new UnusableSchemaError(`the schema URL ${what} under schemas.allowedUrls`)
    }
    const failure = (reason: string) =>
      new SchemaUnavailableError(
        `cannot fetch a schema under ${prefix.protocol}//${prefix.host}${prefix.pathname}: ${reason}`,
      )
    if (target.protocol === 'file:') {
      const read = async () => readAtMost(createReadStream(target), MAX_SCHEMA_BYTES)
      return textOf(await read().catch((error) => Promise.reject(failure(error.code))))
    }
    // Credentials come from the config, never from the event.
    target.username = prefix.username
    target.password = prefix.password
    const reply = await http
      .get(target, {}, MAX_SCHEMA_BYTES)
      .catch((error) => Promise.reject(failure(messageOf(error))))
    if (reply.status === 200) {
      const schema = textOf(reply.body)
      if (/^\s*</.test(schema)) throw failure('the reply is an HTML page')
      return schema
    }
    if (!REDIRECTS.includes(reply.status) || !reply.location) throw failure(`HTTP ${reply.status}`)
    if (redirects === MAX_REDIRECTS) throw failure('too many redirects')
    url = URL.canParse(reply.location, target.href) ? new URL(reply.location, target) : undefined
    if (url?.protocol === 'file:') url = undefined
  }
}

function covers(prefix: URL, url: URL): boolean {
  if (!['http:', 'https:', 'file:'].includes(url.protocol)) return false
  if (url.protocol !== prefix.protocol || url.host !== prefix.host) return false
  const segments = url.pathname.split('/').map((segment) => percentDecode(segment))
  // Some servers decode a slash, or drop ";parameters", before they resolve "..".
  if (segments.some((segment) => /[/\\\0]|^\.\.(;|$)/.test(segment))) return false
  const wanted = prefix.pathname.replace(/\/$/, '').split('/')
  return wanted.every((segment, index) => percentDecode(segment) === segments[index])
}

function textOf(bytes: Buffer | null): string {
  if (!bytes) throw tooLarge()
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes)
  } catch {
    throw new UnusableSchemaError('the schema at the URL is not UTF-8 text')
  }
}
