import { isIP } from 'node:net'
import type * as Blob from '@azure/storage-blob'
import { ConfigError } from '../../core/errors.ts'
import type { StoreAccess } from '../access.ts'
import { explainMissing } from '../optional-packages.ts'
import { type BucketPlace, parseBucketUrl } from '../urls.ts'

export type Sdk = typeof Blob

/** A storage account, and what opens it. */
export interface Account {
  /** As in `account.dfs.core.windows.net`. */
  host: string
  /** Of the Blob service, which also serves accounts with a hierarchical namespace. */
  endpoint: string
  credential?: Blob.BlobServiceClient['credential']
  sasToken?: string
}

const CONNECTION_STRING = 'AZURE_STORAGE_CONNECTION_STRING'

export const orInstall = explainMissing('Azure', ['@azure/storage-blob', '@azure/identity'])

/** The first that is set. An env file may leave quotes around it. */
const variable = (...names: string[]) =>
  names.map((name) => process.env[name]?.trim().replace(/^(["'])(.*)\1$/s, '$2')).find(Boolean)

/** The credentials are the first of: those of `access`, a connection string, a key, a SAS, and the default identity chain. */
export async function findAccount(sdk: Sdk, place: BucketPlace, access: StoreAccess): Promise<Account> {
  const connection = access.credentials ? undefined : readConnectionString(sdk)
  const named = connection?.name || variable('AZURE_STORAGE_ACCOUNT_NAME', 'AZURE_STORAGE_ACCOUNT')
  const host = place.host ?? connection?.host ?? (named && `${named}.dfs.core.windows.net`)
  if (!host)
    throw new ConfigError(
      `abfss://${place.bucket} names no account: write abfss://${place.bucket}@ACCOUNT.dfs.core.windows.net, or set AZURE_STORAGE_ACCOUNT_NAME`,
    )
  const [name] = host.split('.')
  const given = access.endpoint && withAccount(access.endpoint, name)
  const endpoint = given ?? connection?.endpoint ?? `https://${host.replace('.dfs.', '.blob.')}`
  if (access.credentials) return { host, endpoint }

  const key = variable('AZURE_STORAGE_ACCOUNT_KEY', 'AZURE_STORAGE_KEY')
  const sasToken = variable('AZURE_STORAGE_SAS_TOKEN')
  if ((connection || key || sasToken) && named && named !== name)
    throw new ConfigError(
      `${connection ? CONNECTION_STRING : 'AZURE_STORAGE_ACCOUNT_NAME'} is for the account ${named}, and the URL names ${name}`,
    )
  if (connection) return { host, endpoint, credential: connection.credential, sasToken: connection.sasToken }
  if (key) return { host, endpoint, credential: new sdk.StorageSharedKeyCredential(name, key) }
  if (sasToken) return { host, endpoint, sasToken }
  if (new URL(endpoint).protocol !== 'https:')
    throw new ConfigError(
      `store.endpoint: an identity's token is sent only over https://; set ${CONNECTION_STRING}, AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN`,
    )
  const { DefaultAzureCredential } = await import('@azure/identity').catch(orInstall)
  return { host, endpoint, credential: new DefaultAzureCredential() }
}

function readConnectionString(sdk: Sdk) {
  const text = variable(CONNECTION_STRING)
  if (!text) return undefined
  try {
    const { accountName: name, credential, url } = sdk.BlobServiceClient.fromConnectionString(text)
    const [endpoint, sasToken] = url.split('?')
    const { host } = parseBucketUrl(`https://${new URL(endpoint).host}/container`) ?? {}
    return { name, host, credential, endpoint, sasToken }
  } catch {
    throw new ConfigError(
      `${CONNECTION_STRING}: is no connection string; it needs DefaultEndpointsProtocol, AccountName, AccountKey and ` +
        'EndpointSuffix, or BlobEndpoint and SharedAccessSignature. In a shell, put it in quotes',
    )
  }
}

/** An emulator has the account in its path. */
function withAccount(endpoint: string, account: string): string {
  const { origin, hostname, pathname } = new URL(endpoint)
  const isEmulator = isIP(hostname) !== 0 || !hostname.includes('.')
  return origin + (isEmulator && pathname === '/' ? `/${account}` : pathname)
}
