import { canStartLocalGcs, startLocalGcs } from '../../sandbox/local-gcs.mjs'
import { emulated } from './clouds.ts'

export const gcs = emulated({
  tool: { isThere: await canStartLocalGcs(), named: 'Go, to build fake-gcs-server' },
  start: startLocalGcs,
})
