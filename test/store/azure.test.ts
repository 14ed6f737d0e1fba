import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { ContainerSASPermissions } from '@azure/storage-blob'
import { afterEach, expect, it, vi } from 'vitest'
import { AZURITE_ACCOUNT } from '../../sandbox/local-azure.mjs'
import { openStore } from '../../src/store/open.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { azure } from '../support/azure.ts'
import { folderWith } from '../support/folder-with.ts'
import { startAuthorizationEcho } from './authorization-echo.ts'
import { bucketContract, expectUpkeep } from './bucket-contract.ts'
import { bytes, paths } from './contract.ts'

const { server, place } = azure
const { name, key } = AZURITE_ACCOUNT
const CONTAINER_URL = `abfss://sluice@${name}.dfs.core.windows.net`

afterEach(() => void vi.unstubAllEnvs())

/** With no other credentials. */
function setVariables(variables) {
  const none = Object.keys(process.env).filter((each) => each.startsWith('AZURE_'))
  for (const each of none) vi.stubEnv(each, undefined)
  for (const [each, value] of Object.entries(variables)) vi.stubEnv(each, value)
}

async function sas(rights = 'rwdl', expiresOn = new Date(Date.now() + 600_000)) {
  const permissions = ContainerSASPermissions.parse(rights)
  return new URL(await server.container.generateSasUrl({ permissions, expiresOn })).search
}

const blobEndpoint = () => `BlobEndpoint=${server.endpoint}/${name}`
const connectionString = () => `DefaultEndpointsProtocol=http;AccountName=${name};AccountKey=${key};${blobEndpoint()};`

azure.describe('Azure', () => {
  bucketContract(azure, {
    condition: 'If-None-Match',
    created: 201,
    isConditional: ({ headers }) => headers['if-none-match'],
    isPart: ({ url }) => url.includes('blockid'),
    isCompletion: ({ url }) => url.includes('comp=blocklist'),
  })

  it('is landed in, compacted, vacuumed and audited', async () => expectUpkeep((await place()).config))

  it('leaves the folders of a hierarchical namespace out of a listing', async () => {
    const { store, config } = await place()
    const folder = server.container.getBlockBlobClient(`${config.url.split('/').slice(3).join('/')}/a`)
    await folder.upload('', 0, { metadata: { hdi_isfolder: 'true' } })
    await store.put('a/b', [])
    expect(await paths(store.list(''))).toEqual(['a/b'])
  })

  it.each([
    [CONTAINER_URL, 'log/0005'],
    ['abfss://sluice@onelake.dfs.fabric.microsoft.com', null],
  ])('starts a listing of %s at %s', async (url, start) => {
    const starts = []
    const { proxy } = await place(({ url }) => void starts.push(new URLSearchParams(url).get('startFrom')))
    const sasToken = await sas()
    const store = await openStore(url, {
      endpoint: `${proxy.endpoint}/${name}`,
      credentials: async () => ({ sasToken }),
    })
    await store.list('log', 'log/0005')
    expect(starts).toEqual([start])
  })

  it('lands a partition whose value ends in a dot', async () => {
    const { config, direct } = await place()
    const lake = await dlqLake({
      dataset: { partitionBy: [{ type: 'identity', source: 'id', name: 'firm' }] },
      config: { store: config },
    })
    lake.send(lake.good('Acme Inc.'))
    await lake.catchUp()
    expect(await paths(direct.list(''))).toContainEqual(expect.stringContaining('/firm=Acme%20Inc%2E/part-'))
  })

  it('writes no name whose last dot Azure would drop', async () => {
    await expect((await place()).store.put('a./b', [])).rejects.toThrow('drops the dot')
  })

  it.each([
    ['a connection string', async () => ({ AZURE_STORAGE_CONNECTION_STRING: connectionString() })],
    ['one in quotes', async () => ({ AZURE_STORAGE_CONNECTION_STRING: `"${connectionString()}"\r` })],
    [
      'one with a SAS',
      async () => ({ AZURE_STORAGE_CONNECTION_STRING: `${blobEndpoint()};SharedAccessSignature=${await sas()}` }),
    ],
    ['a key', async () => ({ AZURE_STORAGE_ACCOUNT: name, AZURE_STORAGE_KEY: key })],
    ['a SAS', async () => ({ AZURE_STORAGE_ACCOUNT: name, AZURE_STORAGE_SAS_TOKEN: await sas() })],
    [
      'a SAS without its ?',
      async () => ({ AZURE_STORAGE_ACCOUNT: name, AZURE_STORAGE_SAS_TOKEN: (await sas()).slice(1) }),
    ],
  ])('finds the account and signs in with %s', async (_, variables) => {
    setVariables(await variables())
    const endpoint = process.env.AZURE_STORAGE_CONNECTION_STRING ? undefined : server.endpoint
    const store = await openStore('az://sluice/signed in', { endpoint })
    await store.probe()
    expect([store.url, await store.list('')]).toEqual([`${CONTAINER_URL}/signed in`, []])
  })

  it.each([
    [{}, 'az://sluice', 'names no account'],
    [{}, CONTAINER_URL, 'only over https://'],
    [{ AZURE_STORAGE_CONNECTION_STRING: 'AccountKey=hunter2' }, CONTAINER_URL, 'is no connection string'],
    [{ AZURE_STORAGE_ACCOUNT: 'other', AZURE_STORAGE_KEY: 'hunter2' }, CONTAINER_URL, 'is for the account other'],
  ])('refuses %j for %s', async (variables, url, words) => {
    setVariables(variables)
    const error = await openStore(url, { endpoint: server.endpoint }).catch((thrown) => thrown)
    expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining(words) })
    expect(inspect(error)).not.toContain('hunter2')
  })

  it.each([
    ['a wrong key', async () => ({ AZURE_STORAGE_KEY: btoa('wrong') }), 'check the credentials'],
    ['a SAS that only reads', async () => ({ AZURE_STORAGE_SAS_TOKEN: await sas('r') }), 'lists the rights'],
  ])('names %s at once, and without it', async (_, variables, words) => {
    setVariables(await variables())
    let requests = 0
    const { store } = await place(() => void requests++)
    const shown = inspect(await store.put('a', []).catch((error) => error), { depth: 9 })
    expect([shown, requests]).toEqual([expect.stringContaining(words), 1])
    expect(shown).not.toMatch(/sig=|d3Jvbmc/)
  })

  it("takes a catalog's SAS, and a new one once that is refused", async () => {
    const tokens = [await sas('rwdl', new Date(Date.now() - 600_000)), await sas()]
    const credentials = async ({ isRefused }) => {
      if (isRefused) tokens.shift()
      return { sasToken: tokens[0] }
    }
    const { store, direct } = await place(undefined, { credentials })
    await store.put('a', [bytes('a')])
    expect([String(await direct.get('a')), tokens.length]).toEqual(['a', 1])
  })

  /** The chain is cut down to the Azure CLI, which is a script here, so that it asks no server. */
  async function storeOfIdentity(script) {
    const endpoint = await startAuthorizationEcho()
    const bin = folderWith({ az: `#!/bin/sh\n${script}\n` })
    chmodSync(join(bin, 'az'), 0o755)
    setVariables({ AZURE_TOKEN_CREDENTIALS: 'AzureCliCredential', PATH: bin })
    return openStore(CONTAINER_URL, { endpoint })
  }

  it('signs in through the default identity chain', async () => {
    const token = { accessToken: 'dummy', expires_on: Math.floor(Date.now() / 1000) + 3600 }
    const store = await storeOfIdentity(`echo '${JSON.stringify(token)}'`)
    expect(String(await store.get('a'))).toBe('Bearer dummy')
  })

  it('says that the chain has no credentials', async () => {
    const store = await storeOfIdentity(`echo "Please run 'az login'" >&2; exit 1`)
    await expect(store.get('a')).rejects.toThrow('/a: found no credentials: set AZURE_STORAGE_CONNECTION_STRING')
  })
})
