import { inspect } from 'node:util'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startFaultyProxy } from '../../sandbox/faulty-proxy.mjs'
import { parseConfig } from '../../src/config/load.ts'
import { openStore } from '../../src/store/open.ts'

const storeUrlOf = (url) => parseConfig({ store: { url }, datasets: [{ name: 'a' }] }, '/').store.url

it.each([
  'abfss://lake@acme.dfs.core.windows.net/my events/',
  'abfs://lake@acme.dfs.core.windows.net/my events',
  'ABFSS://lake@Acme.dfs.core.windows.net/my events',
  'wasbs://lake@acme.blob.core.windows.net/my events',
  'az://acme.blob.core.windows.net/lake/my events',
  'azure://acme.blob.core.windows.net/lake/my events',
  'abfss://acme.dfs.core.windows.net/lake/my events',
  'https://acme.blob.core.windows.net/lake/my%20events',
  'https://acme.dfs.core.windows.net/lake/my%20events/',
])('reads %s as the one URL of that folder on Azure', (url) => {
  expect(storeUrlOf(url)).toBe('abfss://lake@acme.dfs.core.windows.net/my events')
})

it.each([
  ['az://lake', 'abfss://lake'],
  ['wasbs://lake@acme.blob.core.usgovcloudapi.net', 'abfss://lake@acme.dfs.core.usgovcloudapi.net'],
  ['gs://my_lake.example.com/a%20b/', 'gs://my_lake.example.com/a%20b'],
  ['gcs://lake/', 'gs://lake'],
  ['https://storage.googleapis.com/lake/a%20b', 'gs://lake/a b'],
  ['s3a://lake/a', 's3://lake/a'],
])('reads %s as %s', (url, wanted) => expect(storeUrlOf(url)).toBe(wanted))

it.each([
  'https://acme.blob.core.windows.net/lake?sv=1&sig=hunter2',
  'https://acme.blob.core.windows.net/lake/a?sv=1&sig=hunter2',
  'abfss://lake@acme.dfs.core.windows.net/a?sv=1&sig=hunter2',
  'abfss://lake:hunter2@acme.dfs.core.windows.net',
  'abfss://lake@acme.dfs.core.windows.net.example.com/a',
  'https://acme.blob.core.windows.net/',
  'gs://lake/../a',
])('refuses %s, and quotes no secret', async (url) => {
  const error = await Promise.resolve(url)
    .then(storeUrlOf)
    .catch((thrown) => thrown)
  expect(error.message).toContain('store.url: must be a path')
  expect(inspect(error)).not.toContain('hunter2')
})

it("keeps store.endpoint from another cloud's URL", async () => {
  const proxy = await startFaultyProxy('', () => ({ answer: 'from GCS' }))
  onTestFinished(proxy.stop)
  vi.stubEnv('STORAGE_EMULATOR_HOST', proxy.endpoint)
  vi.stubEnv('GOOGLE_APPLICATION_CREDENTIALS', undefined)
  onTestFinished(() => void vi.unstubAllEnvs())
  const letters = await openStore('gs://letters', { url: 's3://lake', endpoint: 'http://127.0.0.1:1' })
  expect(String(await letters.get('a'))).toBe('from GCS')
})
