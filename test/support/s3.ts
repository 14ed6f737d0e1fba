import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { type ProxyFault, type ProxyPlan, startFaultyProxy } from '../../sandbox/faulty-proxy.mjs'
import { canStartLocalS3, type LocalS3, startLocalS3 } from '../../sandbox/local-s3.mjs'
import { openStore } from '../../src/store/open.ts'
import { describeNeeding } from './needing.ts'

const hasS3 = await canStartLocalS3()
export let server: LocalS3

/**
 * A `describe` with a SeaweedFS of its own, whose credentials this process and its children then have. Without
 * micromamba its tests are skipped loudly, or fail when CI=true.
 */
export function describeWithS3(name: string, body: () => void): void {
  describeNeeding({ isThere: hasS3, named: 'micromamba, to install SeaweedFS' }, name, () => {
    beforeAll(async () => {
      server = await startLocalS3()
    })
    afterAll(() => server?.stop())
    body()
  })
}

/** A new prefix. `config` and `store` reach it through a proxy with these faults; `direct` has none. */
export async function s3Place(plan?: ProxyPlan, access = {}) {
  const proxy = await startFaultyProxy(server.endpoint, plan)
  onTestFinished(proxy.stop)
  const url = `s3://${server.bucket}/${randomUUID()}/my lake`
  const config = { url, endpoint: proxy.endpoint }
  const store = await openStore(url, { ...config, ...access })
  return { proxy, config, store, direct: await openStore(url, { endpoint: server.endpoint }) }
}

export const SLOW_DOWN = { refuse: { status: 503, code: 'SlowDown' } }
export const CONFLICT = { refuse: { status: 409, code: 'ConditionalRequestConflict' } }

/** Gives the faults, in order, to the requests that match; later ones pass. */
export function inTurn(faults: (ProxyFault | undefined)[], matches = (_request) => true) {
  const remaining = [...faults]
  return Object.assign((request) => (matches(request) ? remaining.shift() : undefined), { remaining })
}

/** Spoils one request in `every`, by each kind of fault in turn. `injected` counts them. */
export function badWeather(every = 7) {
  const faults: ProxyFault[] = [
    SLOW_DOWN,
    { reply: 'lost' },
    { delay: 150 },
    { reply: 'cut' },
    { reply: 'late', delay: 200 },
  ]
  // Counted for each method, so that the rarer writes get their share.
  const counts = {}
  const plan = Object.assign(
    ({ method }) => {
      counts[method] = (counts[method] ?? 0) + 1
      return counts[method] % every === 0 ? faults[plan.injected++ % faults.length] : undefined
    },
    { injected: 0 },
  )
  return plan
}
