import { join } from 'node:path'
import { ContainerClient, StorageSharedKeyCredential } from '@azure/storage-blob'
import { LOOPBACK, reservePorts } from '../dist/cli/demo/processes.js'
import { cachedNpmPackage } from './cached.mjs'
import { startServer } from './server-process.mjs'

/** Later ones need Node 22. */
const AZURITE_VERSION = '3.35.0'
const BUCKET = 'sluice'

/** Azurite's own, which Microsoft publishes. */
export const AZURITE_ACCOUNT = {
  name: 'devstoreaccount1',
  key: 'Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==',
}

/** With these set, an Azure client has the local store's credentials and looks for no others. */
const LOCAL_AZURE_ENVIRONMENT = {
  AZURE_STORAGE_CONNECTION_STRING: '',
  AZURE_STORAGE_ACCOUNT_NAME: AZURITE_ACCOUNT.name,
  AZURE_STORAGE_ACCOUNT_KEY: AZURITE_ACCOUNT.key,
}

/** Starts Azurite's Blob service on loopback, with one empty container at `url`. */
export async function startLocalAzure({ cacheDir } = {}) {
  const main = join(await cachedNpmPackage('azurite', AZURITE_VERSION, cacheDir), 'dist/src/blob/main.js')
  const [port] = await reservePorts([0])
  const endpoint = `http://${LOOPBACK}:${port}`
  const { name, key } = AZURITE_ACCOUNT
  const container = new ContainerClient(`${endpoint}/${name}/${BUCKET}`, new StorageSharedKeyCredential(name, key), {
    retryOptions: { maxTries: 1 },
  })
  const flags = ['--disableTelemetry', '--inMemoryPersistence', '--skipApiVersionCheck', '--silent']
  const command = [process.execPath, main, '--blobHost', LOOPBACK, '--blobPort', `${port}`, ...flags]
  const server = await startServer({ name: 'Azurite', command, prepare: () => container.createIfNotExists() })
  Object.assign(process.env, LOCAL_AZURE_ENVIRONMENT)
  return { url: `abfss://${BUCKET}@${name}.dfs.core.windows.net`, endpoint, bucket: BUCKET, container, ...server }
}
