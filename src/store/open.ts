import { fileURLToPath } from 'node:url'
import { ConfigError, messageOf } from '../core/errors.ts'
import { BucketStore } from './bucket.ts'
import { LocalStore } from './local.ts'
import { prefixOf, S3_URL } from './paths.ts'
import type { S3Access } from './s3/client.ts'
import type { Store } from './store.ts'

/** The store at a path, a `file:` URL or an `s3://` URL. `access` is the config's `store`. Opening sends no request. */
export async function openStore(url: string, access: S3Access): Promise<Store> {
  const [, bucket, folder] = S3_URL.exec(url) ?? []
  if (bucket) {
    const { S3Driver } = await import('./s3/driver.ts')
    return new BucketStore(S3Driver.open(bucket, access), prefixOf(folder))
  }
  if (/^file:/i.test(url)) {
    try {
      return LocalStore.open(fileURLToPath(url))
    } catch (error) {
      throw new ConfigError(`a store's file: URL must look like file:///data/lake (${messageOf(error)})`)
    }
  }
  // Only the scheme is quoted, as the rest may hold a password.
  const scheme = /^[a-z][a-z\d+.-]*:\/\//i.exec(url)
  if (scheme)
    throw new ConfigError(`${scheme[0]} stores are not supported: give a path, a file: URL or s3://bucket/prefix`)
  return LocalStore.open(url)
}
