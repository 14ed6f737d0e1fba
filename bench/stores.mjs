import { startLocalAzure } from '../sandbox/local-azure.mjs'
import { startLocalGcs } from '../sandbox/local-gcs.mjs'
import { startLocalS3 } from '../sandbox/local-s3.mjs'
import { inProject } from './tools.mjs'

const cacheDir = inProject('.cache')

const EMULATORS = {
  s3: () => startLocalS3({ cacheDir, parentDir: inProject('.cache/bench') }),
  azure: () => startLocalAzure({ cacheDir }),
  gcs: () => startLocalGcs({ cacheDir }),
}

export const CLOUDS = Object.keys(EMULATORS)

/** Starts a cloud's emulator, with an empty bucket at `url`. Its CPU time is not counted as Sluice's. */
export const startBucket = (cloud) => EMULATORS[cloud]()
