import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { describe, expect, it, onTestFinished } from 'vitest'
import { startRegistry } from '../../../sandbox/registry.mjs'
import { createSchemaLookup } from '../../../src/formats/registry/lookup.ts'
import { folderWith } from '../../support/folder-with.ts'

const record = (name, ...types) =>
  JSON.stringify({ type: 'record', name, fields: types.map((type, index) => ({ name: `f${index}`, type })) })
const ORDER = record('Order', 'int')
const FOUND = { kind: 'found', text: ORDER, references: [] }
const id = (id) => ({ kind: 'id', id })
const reference = (subject, version = 1) => ({ name: subject, subject, version })
const unusable = (reason) => ({ kind: 'unusable', reason: expect.stringContaining(reason) })
const lookupAt = (urls, access = {}, timeout = undefined) =>
  createSchemaLookup({ registry: { urls, ...access }, timeout })

/** A registry in which ORDER has id 1. */
async function setUp(options) {
  const registry = await startRegistry(options)
  onTestFinished(registry.stop)
  registry.register('orders-value', ORDER)
  return { registry, lookup: lookupAt([registry.url]) }
}

describe('the registry', () => {
  it('finds a schema by id, GUID or subject', async () => {
    const { registry, lookup } = await setUp({ guids: true })
    expect(await lookup.find(id(1))).toEqual(FOUND)
    expect(await lookup.find({ kind: 'guid', guid: registry.guidOf(1) })).toEqual(FOUND)
    registry.register('orders-value', '"string"')
    expect(await lookup.latest('orders-value')).toEqual({ text: '"string"', references: [] })
    expect(await lookup.latest('other-value')).toBeNull()
  })

  it('does not remember that an id was unknown', async () => {
    const { registry, lookup } = await setUp()
    expect(await lookup.find(id(2))).toEqual({ kind: 'unknown' })
    registry.register('b', '"long"')
    expect(await lookup.find(id(2))).toMatchObject({ text: '"long"' })
  })

  it('gives references dependencies first, each once', async () => {
    const { registry, lookup } = await setUp()
    const [country, address] = [record('Country'), record('Address', 'Country')]
    registry.register('geo/country', country)
    registry.register('address', address, [reference('geo/country')])
    const root = registry.register('o', record('O', 'Address', 'Country'), [
      reference('address'),
      reference('geo/country'),
    ])
    expect((await lookup.find(id(root))).references).toEqual([
      { name: 'geo/country', text: country },
      { name: 'address', text: address },
    ])
    expect(registry.requests).toHaveLength(3)
  })

  it('ends on references that loop or never end, and waits for one that is missing', async () => {
    const { registry, lookup } = await setUp()
    const refersTo = (next) => ({ status: 200, body: { schema: ORDER, references: [next] } })
    registry.intercept(() => refersTo(reference('self')))
    expect(await lookup.find(id(1))).toEqual(FOUND)
    registry.intercept(() => refersTo(reference(`next${registry.requests.length}`)))
    expect(await lookup.find(id(1))).toEqual(unusable('more than 1000'))
    registry.intercept(({ path }) => (path.startsWith('/schemas') ? refersTo(reference('gone')) : undefined))
    await expect(lookup.find(id(1))).rejects.toThrow('lacks version 1 of the subject gone')
  })

  it.each([
    [{ status: 200, body: '<html>Sign in</html>' }, 'not a schema'],
    [{ status: 200, body: {} }, 'not a schema'],
    [{ status: 401 }, 'access refused'],
    [{ status: 403, body: { error_code: 40403 } }, 'access refused'],
    [{ status: 404, body: { error_code: 404 } }, 'check schemaRegistry.url'],
    [{ status: 404, body: '<html>' }, 'check schemaRegistry.url'],
    [{ status: 503 }, 'HTTP 503'],
  ])('rejects on %j, then works', async (reply, message) => {
    const { registry, lookup } = await setUp()
    registry.intercept(() => reply)
    await expect(lookup.find(id(1))).rejects.toThrow(message)
    await expect(lookup.latest('orders-value')).rejects.toThrow(message)
    await expect(lookup.find(id(1))).rejects.toMatchObject({ code: 'SCHEMA_UNAVAILABLE' })
    registry.intercept()
    expect(await lookup.find(id(1))).toEqual(FOUND)
  })

  const rule = (kind, mode, disabled) => ({ kind, mode, disabled })
  it.each([
    ['Protobuf', { schemaType: 'PROTOBUF' }, { ...FOUND, format: 'protobuf' }],
    ['JSON', { schemaType: 'JSON' }, { ...FOUND, format: 'json' }],
    ['another type', { schemaType: 'XSD' }, { ...unusable('XSD, not Avro'), isOtherFormat: true }],
    ['encrypted fields', { ruleSet: { domainRules: [rule('TRANSFORM', 'WRITEREAD')] } }, unusable('transform')],
    ['an encrypted payload', { ruleSet: { encodingRules: [rule('TRANSFORM', 'WRITEREAD')] } }, unusable('transform')],
    [
      'rules that a reader need not undo',
      {
        ruleSet: {
          domainRules: [rule('CONDITION', 'READ'), rule('TRANSFORM', 'WRITE'), rule('TRANSFORM', 'READ', true)],
        },
      },
      FOUND,
    ],
    ['8 MiB of quotes', { schema: '"'.repeat(8 << 20) }, { kind: 'found' }],
    ['a byte more', { schema: ' '.repeat((8 << 20) + 1) }, unusable('8 MiB')],
    ['a far larger reply', { schema: ' '.repeat(25 << 20) }, unusable('8 MiB')],
  ])('judges a schema with %s', async (_, body, expected) => {
    const { registry, lookup } = await setUp()
    registry.intercept(() => ({ status: 200, body: { schema: ORDER, ...body } }))
    expect(await lookup.find(id(1))).toMatchObject(expected)
  })

  it('authenticates, and keeps passwords out of messages', async () => {
    const auth = { username: 'me', password: 'p@ss:wörd' }
    const { url } = (await setUp({ auth })).registry
    const withPassword = (password) => lookupAt([url.replace('//', `//me:${encodeURIComponent(password)}@`)])
    expect(await lookupAt([url], auth).find(id(1))).toEqual(FOUND)
    expect(await withPassword(auth.password).find(id(1))).toEqual(FOUND)
    await expect(withPassword('hunter2').find(id(1))).rejects.toThrow(/^(?!.*hunter2).*HTTP 401/)
    const bearer = (await setUp({ auth: { token: 't0' } })).registry
    expect(await lookupAt([bearer.url], { token: 't0' }).find(id(1))).toEqual(FOUND)
  })

  it('keeps a base path', async () => {
    const { registry } = await setUp()
    registry.intercept(() => ({ status: 200, body: { schema: ORDER } }))
    await lookupAt([`${registry.url}/apis/ccompat/v7/`]).find(id(1))
    expect(registry.requests[0].path).toBe('/apis/ccompat/v7/schemas/ids/1')
  })

  it('times out, fails over, and leaves the silent replica alone', async () => {
    const [silent, healthy] = [(await setUp()).registry, (await setUp()).registry]
    silent.intercept(() => new Promise(() => {}))
    await expect(lookupAt([silent.url], {}, 50).find(id(1))).rejects.toThrow('no reply in 50 ms')
    const lookup = lookupAt([silent.url, healthy.url], {}, 1000)
    expect(await lookup.find(id(1))).toEqual(FOUND)
    const asked = silent.requests.length
    expect([await lookup.find(id(1)), await lookup.find(id(2))]).toEqual([FOUND, { kind: 'unknown' }])
    expect(silent.requests).toHaveLength(asked)
  })

  it('asks the other replicas when one lags', async () => {
    const [lagging, current] = [(await setUp()).registry, (await setUp()).registry]
    const newId = current.register('b', '"long"')
    expect(await lookupAt([lagging.url, current.url]).find(id(newId))).toMatchObject({ text: '"long"' })
  })

  it('shares concurrent asks, and has at most four requests in flight', async () => {
    const { registry, lookup } = await setUp()
    let [open, most] = [0, 0]
    registry.intercept(async () => {
      most = Math.max(most, ++open)
      await new Promise((resolve) => setTimeout(resolve, 2))
      open--
    })
    await Promise.all(Array.from({ length: 200 }, (_, index) => lookup.find(id(index % 50))))
    expect(registry.requests).toHaveLength(50)
    expect(most).toBeLessThanOrEqual(4)
  })

  it('says what to set when there is none', async () => {
    await expect(createSchemaLookup({}).find(id(1))).rejects.toThrow('set schemaRegistry.url')
    expect(await createSchemaLookup({}).latest('orders-value')).toBeNull()
  })
})

describe('a schema URL', () => {
  async function setUpSite(pages = {}) {
    const { registry: site } = await setUp()
    site.intercept(({ path }) => pages[path] ?? { status: 404 })
    const lookup = createSchemaLookup({ allowedUrls: [`${site.url}/schemas`] })
    return { site, lookup, find: (path) => lookup.find({ kind: 'url', url: site.url + path }) }
  }
  const redirect = (location) => ({ status: 302, headers: { location } })

  it('is fetched under an allowed prefix, through allowed redirects only', async () => {
    const { site, find } = await setUpSite({
      '/schemas/a': { status: 200, body: ORDER },
      '/schemas/moved': redirect('a'),
      '/schemas/away': redirect('/private/a'),
    })
    expect(await find('/schemas/moved')).toEqual(FOUND)
    expect(await find('/schemas/away')).toEqual(unusable('redirects'))
    expect(site.requests.map(({ path }) => path)).toEqual(['/schemas/moved', '/schemas/a', '/schemas/away'])
  })

  it('is refused elsewhere, unasked and unquoted', async () => {
    const { site, lookup } = await setUpSite()
    const { registry: other } = await setUp()
    const paths = ['/schemas-old/a', '/schemas/../a', '/schemas/%2e%2e/a', '/schemas/..%2fa', '/schemas/..;/a']
    for (const url of [...paths.map((path) => site.url + path), `${other.url}/schemas/a`, 'not a URL']) {
      expect(await lookup.find({ kind: 'url', url })).toEqual({
        kind: 'unusable',
        reason: 'the schema URL is not under schemas.allowedUrls',
      })
    }
    expect([...site.requests, ...other.requests]).toEqual([])
  })

  it('rejects when it cannot be fetched', async () => {
    const { find } = await setUpSite({
      '/schemas/loop': redirect('loop'),
      '/schemas/page': { status: 200, body: '<html>' },
    })
    await expect(find('/schemas/secret')).rejects.toThrow(/^(?!.*secret).*HTTP 404/)
    await expect(find('/schemas/loop')).rejects.toThrow('too many redirects')
    await expect(find('/schemas/page')).rejects.toThrow('HTML')
  })

  it('may be a file', async () => {
    const folder = folderWith({ 'ok/a.avsc': `\ufeff${ORDER}`, 'b.avsc': ORDER })
    const lookup = createSchemaLookup({ allowedUrls: [pathToFileURL(join(folder, 'ok')).href] })
    const find = (path) => lookup.find({ kind: 'url', url: `file:${folder}/${path}` })
    expect(await find('ok/a.avsc')).toEqual(FOUND)
    expect(await find('ok/../b.avsc')).toEqual(unusable('allowedUrls'))
    await expect(find('ok/missing.avsc')).rejects.toThrow('ENOENT')
  })
})
