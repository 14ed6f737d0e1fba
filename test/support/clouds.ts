import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { type ProxyFault, type ProxyPlan, startFaultyProxy } from '../../sandbox/faulty-proxy.mjs'
import { openStore } from '../../src/store/open.ts'
import { describeNeeding } from './needing.ts'

interface Cloud {
  /** What installs the server. */
  tool: { isThere: boolean; named: string }
  start(): Promise<{ url: string; endpoint: string; bucket: string; stop(): Promise<unknown> }>
}

/** An object store's emulator, for the tests of one `describe`. */
export function emulated({ tool, start }: Cloud) {
  const server = {} as Awaited<ReturnType<Cloud['start']>>
  return {
    server,

    /**
     * A `describe` with a server of its own, whose credentials this process and its children then have. Without the tool
     * its tests are skipped loudly, or fail when CI=true.
     */
    describe(name: string, body: () => void): void {
      describeNeeding(tool, name, () => {
        beforeAll(async () => void Object.assign(server, await start()))
        afterAll(() => server.stop?.())
        body()
      })
    },

    /** A new prefix. `config` and `store` reach it through a proxy with these faults; `direct` has none. */
    async place(plan?: ProxyPlan, access = {}) {
      const proxy = await startFaultyProxy(server.endpoint, plan)
      onTestFinished(proxy.stop)
      const url = `${server.url}/${randomUUID()}/my lake`
      const config = { url, endpoint: proxy.endpoint }
      const store = await openStore(url, { ...config, ...access })
      return { proxy, config, store, direct: await openStore(url, { endpoint: server.endpoint }) }
    },
  }
}

/** Whether a request writes an object whose name matches. */
export const writes =
  (name: RegExp) =>
  ({ method, url }) =>
    ['PUT', 'POST'].includes(method) && name.test(decodeURIComponent(url))

export const SLOW_DOWN = { refuse: { status: 503, code: 'SlowDown' } }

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
