import { startLocalAzure } from '../../sandbox/local-azure.mjs'
import { emulated } from './clouds.ts'

export const azure = emulated({
  tool: { isThere: true, named: 'npm' },
  start: startLocalAzure,
})
