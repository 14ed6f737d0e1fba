import { AZURITE_ACCOUNT, startLocalAzure } from '../sandbox/local-azure.mjs'
import { startLocalGcs } from '../sandbox/local-gcs.mjs'
import { startLocalS3 } from '../sandbox/local-s3.mjs'
import { inProject } from './tools.mjs'

const cacheDir = inProject('.cache')

const EMULATORS = {
  s3: {
    start: () => startLocalS3({ cacheDir, parentDir: inProject('.cache/bench') }),
    urlOf: (bucket) => `s3://${bucket}`,
  },
  azure: {
    start: () => startLocalAzure({ cacheDir }),
    urlOf: (container) => `abfss://${container}@${AZURITE_ACCOUNT.name}.dfs.core.windows.net`,
  },
  gcs: { start: () => startLocalGcs({ cacheDir }), urlOf: (bucket) => `gs://${bucket}` },
}

export const CLOUDS = Object.keys(EMULATORS)

/** Starts a cloud's emulator, with an empty bucket at `url`. Its CPU time is not counted as Sluice's. */
export async function startBucket(cloud) {
  const { start, urlOf } = EMULATORS[cloud]
  const { endpoint, bucket, stop } = await start()
  return { url: urlOf(bucket), endpoint, stop }
}
