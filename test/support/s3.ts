import { canStartLocalS3, startLocalS3 } from '../../sandbox/local-s3.mjs'
import { emulated } from './clouds.ts'

export const s3 = emulated({
  tool: { isThere: await canStartLocalS3(), named: 'micromamba, to install SeaweedFS' },
  start: startLocalS3,
})

export const { server, describe: describeWithS3, place: s3Place } = s3
