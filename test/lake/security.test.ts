import { X509Certificate } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { startRegistry } from '../../sandbox/registry.mjs'
import { parseConfig } from '../../src/config/load.ts'
import { createSchemaLookup } from '../../src/formats/registry/lookup.ts'
import { loadKafkaSecurity, loadRegistryAccess } from '../../src/lake/security.ts'
import { makeCertificates, PASSPHRASE } from '../support/certificates.ts'
import { folderWith } from '../support/folder-with.ts'

const pems = makeCertificates()
const mutual = { ca: 'ca.pem', cert: 'client.pem', key: 'client.key' }
const onWindows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`

const parse = (sections, files = {}) =>
  parseConfig(
    { ...sections, store: { url: 'lake' }, datasets: [{ name: 'a', topics: ['a'] }] },
    folderWith({ ...pems, ...files }),
  )

describe('kafka.ssl and kafka.sasl', () => {
  const files = {
    'ca.der': new X509Certificate(pems['ca.pem']).raw,
    'utf16.pem': Buffer.from(onWindows(pems['ca.pem']), 'utf16le'),
    'cut.pem': pems['ca.pem'].replace(/\n.*\n/, '\n'),
    'cut.key': pems['client.key'].replace(/\n.*\n/, '\n'),
    'object.mjs': 'export default () => ({})',
  }
  const load = async (security) =>
    loadKafkaSecurity(parse({ kafka: { brokers: '127.0.0.1:1', ...security } }, files).kafka, {})

  it.each([
    [{ ssl: { ca: 'absent.pem' } }, /^kafka\.ssl\.ca: .*no such file/],
    [{ ssl: { ca: 'ca.key' } }, /^kafka\.ssl\.ca: .*holds no certificate/],
    [{ ssl: { ca: 'ca.der' } }, /^kafka\.ssl\.ca: .*not DER/],
    [{ ssl: { ca: 'utf16.pem' } }, /^kafka\.ssl\.ca: .*UTF-16/],
    [{ ssl: { ca: 'cut.pem' } }, /^kafka\.ssl\.ca: .*damaged certificate/],
    [{ ssl: { cert: 'client.pem' } }, /^kafka\.ssl\.key: is required/],
    [{ ssl: { ...mutual, key: 'cut.key' } }, /^kafka\.ssl\.key: .*damaged key/],
    [{ ssl: { ...mutual, key: 'server.key' } }, /^kafka\.ssl\.key: .*is not the key of/],
    [{ ssl: { ...mutual, key: 'locked.key' } }, /^kafka\.ssl\.passphrase: is required/],
    [{ ssl: { ...mutual, key: 'locked.key', passphrase: 'secret-mistake' } }, /^kafka\.ssl\.passphrase: does not open/],
    [{ ssl: { ...mutual, key: pems['client.key'] } }, /^kafka\.ssl\.key: must be the path of a file, not its text$/],
    [{ sasl: { mechanism: 'SCRAM-SHA512' } }, /^kafka\.sasl\.mechanism: .*did you mean "SCRAM-SHA-512"/],
    [{ sasl: { mechanism: 'PLAIN', username: 'a' } }, /^kafka\.sasl\.password: is required/],
    [{ sasl: { mechanism: 'OAUTHBEARER' } }, /kafka\.sasl\.tokenUrl: is required/],
    [
      { sasl: { mechanism: 'OAUTHBEARER', provider: { module: 'object.mjs' } } },
      /^kafka\.sasl\.provider: .*a function/,
    ],
  ])('names the key at fault (%#)', async (security, message) => {
    const error = await load(security).catch((error) => error)
    expect(error).toMatchObject({ name: 'ConfigError', message: expect.stringMatching(message) })
    expect(error.message).not.toMatch(/secret-|BEGIN/)
  })
})

describe('schemaRegistry.ssl', () => {
  async function serve(name = 'server') {
    const tls = { cert: pems[`${name}.pem`], key: pems[`${name}.key`], ca: pems['ca.pem'], requestCert: true }
    const registry = await startRegistry({ tls })
    onTestFinished(() => registry.stop())
    registry.register('a-value', '"string"')
    return registry
  }
  async function lookupAt(url, ssl, files) {
    const registry = await loadRegistryAccess(parse({ schemaRegistry: { url, ssl } }, files).schemaRegistry)
    return createSchemaLookup({ registry, allowedUrls: [url].flat() })
  }
  const find = async (...access) => (await lookupAt(...access)).find({ kind: 'id', id: 1 })
  const found = { kind: 'found', text: '"string"' }

  it('moves on from a replica that is not trusted', async () => {
    const [stranger, replica] = [await serve('stranger'), await serve()]
    expect(await find([stranger.url, replica.url], mutual)).toMatchObject(found)
    expect(stranger.requests).toEqual([])
  })

  it('takes files saved on Windows, also when they are joined', async () => {
    const files = {
      'bundle.pem': onWindows(pems['stranger.pem']) + onWindows(pems['ca.pem']),
      'both.pem': onWindows(`Bag Attributes\n${pems['locked.key']}subject=client\n${pems['client.pem']}`),
      'phrase.txt': onWindows(`${PASSPHRASE}\n`),
    }
    const ssl = { ca: 'bundle.pem', cert: 'both.pem', key: 'both.pem', passphraseFile: 'phrase.txt' }
    expect(await find((await serve()).url, ssl, files)).toMatchObject(found)
  })

  it('takes indented files, old Mac line ends, and the first line of a passphrase file', async () => {
    const files = {
      'ca.pem': pems['ca.pem'].replace(/^/gm, '    '),
      'client.pem': pems['client.pem'].replaceAll('\n', '\r'),
      'locked.key': pems['locked.key'].replace(/^/gm, '\t'),
      'phrase.txt': `${PASSPHRASE}\n  \n`,
    }
    const ssl = { ca: 'ca.pem', cert: 'client.pem', key: 'locked.key', passphraseFile: 'phrase.txt' }
    expect(await find((await serve()).url, ssl, files)).toMatchObject(found)
  })

  it('takes up renewed files, and keeps the old ones while the new do not match', async () => {
    const { url } = await serve()
    const { schemaRegistry } = parse({ schemaRegistry: { url, ssl: mutual } }, { 'ca.pem': pems['stranger.pem'] })
    const registry = await loadRegistryAccess(schemaRegistry)
    const find = () => createSchemaLookup({ registry, allowedUrls: [] }).find({ kind: 'id', id: 1 })
    await expect(find()).rejects.toThrow(/not trusted/)
    writeFileSync(schemaRegistry.ssl.ca, pems['ca.pem'])
    await vi.waitFor(async () => expect(await find()).toMatchObject(found), 10_000)

    writeFileSync(schemaRegistry.ssl.key, pems['server.key'])
    const fresh = registry.tls()
    await vi.waitFor(() => expect(registry.tls()).not.toBe(fresh), 10_000)
    expect(await find()).toMatchObject(found)
  })

  it('skips verification only when told to', async () => {
    const { url } = await serve('stranger')
    await expect(find(url, mutual)).rejects.toThrow(/not trusted .* schemaRegistry\.ssl\.ca/)
    expect(await find(url, { ...mutual, rejectUnauthorized: false })).toMatchObject(found)
  })

  it('refuses a trusted certificate that is for another host', async () => {
    await expect(find((await serve('client')).url, mutual)).rejects.toThrow(/is for another host/)
  })

  it('says that a client certificate is wanted', async () => {
    await expect(find((await serve()).url, { ca: 'ca.pem' })).rejects.toThrow(/schemaRegistry\.ssl\.cert/)
  })

  it('says that a port has no TLS', async () => {
    const plain = await startRegistry()
    onTestFinished(() => plain.stop())
    await expect(find(plain.url.replace('http', 'https'), mutual)).rejects.toThrow(/a port without TLS/)
  })

  it("keeps the registry's certificates from schema URLs", async () => {
    const { url } = await serve()
    const lookup = await lookupAt(url, mutual)
    await expect(lookup.find({ kind: 'url', url: `${url}/a.avsc` })).rejects.toThrow(/certificate/)
  })

  it('is refused beside an http:// URL', () => {
    const schemaRegistry = { url: ['https://127.0.0.1:1', 'http://127.0.0.1:2'], ssl: mutual }
    expect(() => parse({ schemaRegistry })).toThrow(/^schemaRegistry\.ssl: needs every url/)
  })
})
