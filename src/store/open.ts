import { fileURLToPath } from 'node:url'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { StoreAccess } from './access.ts'
import { type BucketDriver, BucketStore } from './bucket.ts'
import { LocalStore } from './local.ts'
import type { Store } from './store.ts'
import { type BucketPlace, bucketUrl, type Cloud, parseBucketUrl, STORE_URLS } from './urls.ts'

const DRIVERS: Record<Cloud, (place: BucketPlace, access: StoreAccess) => Promise<BucketDriver>> = {
  s3: async (place, access) => new (await import('./s3/driver.ts')).S3Driver(place.bucket, access),
  azure: async (place, access) => (await import('./azure/driver.ts')).AzureDriver.open(place, access),
  gcs: async (place, access) => (await import('./gcs/driver.ts')).GcsDriver.open(place.bucket, access),
}

/** The store at a path, a `file:` URL or a bucket's URL. Opening sends no request. */
export async function openStore(url: string, access: StoreAccess): Promise<Store> {
  const place = parseBucketUrl(url)
  if (place) return new BucketStore(await driverOf(place, access), place.folder)
  if (/^file:/i.test(url)) {
    try {
      return LocalStore.open(fileURLToPath(url))
    } catch (error) {
      throw new ConfigError(`a store's file: URL must look like file:///data/lake (${messageOf(error)})`)
    }
  }
  // Only the scheme is quoted, as the rest may hold a password.
  const scheme = /^[a-z][a-z\d+.-]*:\/\//i.exec(url)
  if (scheme) throw new ConfigError(`this ${scheme[0]} URL names no store: give ${STORE_URLS}`)
  return LocalStore.open(url)
}

const opened = new WeakMap<StoreAccess, Map<string, Promise<BucketDriver>>>()

/** One for each bucket and config, so that a process which opens stores again and again keeps its sockets and credentials. */
function driverOf(place: BucketPlace, access: StoreAccess): Promise<BucketDriver> {
  const url = bucketUrl({ ...place, folder: '' })
  const drivers = opened.get(access) ?? new Map<string, Promise<BucketDriver>>()
  const { cloud } = parseBucketUrl(access.url ?? '') ?? place
  const own = cloud === place.cloud ? access : { ...access, endpoint: undefined }
  const driver = drivers.get(url) ?? DRIVERS[place.cloud](place, own)
  opened.set(access, drivers.set(url, driver))
  return driver
}
