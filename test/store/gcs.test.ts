import { createVerify, generateKeyPairSync } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { gaxios } from 'google-auth-library'
import { afterEach, expect, it, onTestFinished, vi } from 'vitest'
import { PART_BYTES } from '../../src/store/multipart.ts'
import { openStore } from '../../src/store/open.ts'
import { inTurn } from '../support/clouds.ts'
import { folderWith } from '../support/folder-with.ts'
import { gcs } from '../support/gcs.ts'
import { startAuthorizationEcho } from './authorization-echo.ts'
import { bucketContract, expectUpkeep } from './bucket-contract.ts'
import { bytes } from './contract.ts'

const { server, place } = gcs

afterEach(() => {
  vi.unstubAllEnvs()
  vi.restoreAllMocks()
})

const isPart = ({ headers }) => headers['content-range']?.endsWith('/*')
const refusal = (status, reason, message) => ({
  refuse: { status, body: JSON.stringify({ error: { message, errors: [{ reason }] } }) },
})

/** Refuses a write within a second of the last one to its name. GCS itself lets short bursts pass. */
function oneWriteASecond() {
  const writtenAt = new Map()
  const plan = ({ method, url }) => {
    if (method === 'GET') return undefined
    const { pathname, searchParams } = new URL(url, server.endpoint)
    const name = searchParams.get('name') ?? decodeURIComponent(pathname.split('/o/')[1])
    if (performance.now() - writtenAt.get(name) < 1000) {
      plan.refused++
      return refusal(429, 'rateLimitExceeded', 'The object exceeded the rate limit for object mutation operations')
    }
    writtenAt.set(name, performance.now())
    return undefined
  }
  return Object.assign(plan, { refused: 0 })
}

/** Google's token endpoint cannot be moved, so its library's requests are answered in this process. */
function serviceAccount() {
  const file = join(folderWith(), 'key.json')
  const pem = { format: 'pem', type: 'pkcs8' }
  const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048, privateKeyEncoding: pem })
  vi.spyOn(gaxios.Gaxios.prototype, 'request').mockImplementation(async ({ data }) => {
    const [, signed, claims, signature] = /^(.*\.(.*))\.(.*)$/.exec(data.get('assertion'))
    expect(createVerify('sha256').update(signed).verify(publicKey, signature, 'base64url')).toBe(true)
    return { data: { access_token: `token-of-${JSON.parse(Buffer.from(claims, 'base64url')).iss}`, expires_in: 3600 } }
  })
  vi.stubEnv('GOOGLE_APPLICATION_CREDENTIALS', file)
  const key = (client_email) => JSON.stringify({ type: 'service_account', client_email, private_key: privateKey })
  return { key, write: (text) => writeFileSync(file, text) }
}

gcs.describe('GCS', () => {
  bucketContract(gcs, {
    condition: 'ifGenerationMatch',
    created: 200,
    isConditional: ({ url }) => url.includes('ifGenerationMatch=0'),
    isPart,
    isCompletion: ({ headers }) => /\/\d+$/.test(headers['content-range']),
  })

  it('waits out the limit of one write a second to a name', async () => {
    const { store, proxy } = await place(oneWriteASecond())
    for (const text of ['first', 'last']) await store.put('a', [bytes(text)])
    expect([String(await store.get('a')), proxy.plan.refused]).toEqual(['last', 1])
  })

  it('is landed in, compacted, vacuumed and audited', async () => expectUpkeep((await place()).config))

  it('goes on from where the server says that a part ends', async () => {
    const ranges = []
    const stored = [1 << 18, PART_BYTES].map((size) => ({
      refuse: { status: 308, headers: { range: `bytes=0-${size - 1}` } },
    }))
    const { store } = await place(({ headers }) => {
      if (!headers['content-range']) return undefined
      ranges.push(`${headers['content-range']} in ${headers['content-length']}`)
      return stored.shift()
    })
    const upload = await store.upload('a')
    await upload.write([Buffer.alloc(PART_BYTES)])
    // The emulator itself has got none of the bytes.
    await expect(upload.finish()).rejects.toThrow('has 0 bytes, though 5242880 were sent')
    expect(ranges).toEqual([
      'bytes 0-5242879/* in 5242880',
      'bytes 262144-5242879/* in 4980736',
      'bytes */5242880 in 0',
    ])
  })

  it('does not take any JSON for an empty listing', async () => {
    const { store, direct } = await place(inTurn([{ answer: '{}' }]))
    await direct.put('a', [])
    expect(await store.list('')).toHaveLength(1)
  })

  it.each(['', 'http://'])('finds an emulator at STORAGE_EMULATOR_HOST=%shost:port', async (scheme) => {
    const { config, direct } = await place()
    vi.stubEnv('STORAGE_EMULATOR_HOST', server.endpoint.replace('http://', scheme))
    await (await openStore(config.url, {})).put('a', [bytes('a')])
    expect(String(await direct.get('a'))).toBe('a')
  })

  it("signs in with a service account's key file, and reads it again once its token is refused", async () => {
    const { key, write } = serviceAccount()
    let valid = ''
    const { store } = await place(({ headers }) =>
      headers.authorization === `Bearer token-of-${valid}` ? undefined : refusal(401, 'authError', 'Invalid'),
    )
    for (valid of ['old', 'new']) {
      write(`\ufeff${key(valid)}\r\n`)
      expect(await store.list('')).toEqual([])
    }
  })

  it('names a missing or damaged key file without quoting it, and takes it up once it is mended', async () => {
    const { key, write } = serviceAccount()
    const { store } = await place()
    await expect(store.list('')).rejects.toThrow('key.json: there is no such file')
    write('{ "private_key": hunter2 }')
    const shown = inspect(await store.list('').catch((error) => error))
    expect([shown, shown.includes('hunter2')]).toEqual([expect.stringContaining('key.json is not JSON'), false])
    write(key('mended'))
    expect(await store.list('')).toEqual([])
  })

  it("signs in as the machine's service account", async () => {
    const metadata = createServer((_, response) =>
      response.setHeader('metadata-flavor', 'Google').end('{"access_token":"machine","expires_in":3600}'),
    )
    await once(metadata.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => metadata.close().closeAllConnections())
    const host = `127.0.0.1:${metadata.address().port}`
    const home = folderWith()
    const variables = { GCE_METADATA_HOST: host, GCE_METADATA_IP: host, HOME: home, CLOUDSDK_CONFIG: home }
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
    vi.stubEnv('METADATA_SERVER_DETECTION', 'assume-present')
    const store = await openStore('gs://bucket', { endpoint: await startAuthorizationEcho() })
    expect(String(await store.get('a'))).toBe('Bearer machine')
  })

  it("takes a catalog's token and a new one once that is refused, and shows neither", async () => {
    const tokens = ['expired', 'hunter2']
    const credentials = async ({ isRefused }) => {
      if (isRefused && tokens.length > 1) tokens.shift()
      return { accessToken: tokens[0] }
    }
    const { store } = await place(
      ({ headers: { authorization } }) =>
        authorization.includes('expired')
          ? refusal(401, 'authError', 'Invalid')
          : refusal(403, 'forbidden', `${authorization} lacks storage.objects.create`),
      { credentials },
    )
    await expect(store.put('a', [])).rejects.toThrow(
      'Bearer [hidden] lacks storage.objects.create (HTTP 403, forbidden); access is denied',
    )
  })
})
