import { vi } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { expire } from '../../../src/index.ts'
import { standIns } from '../../../src/lake/lake.ts'
import { LocalStore } from '../../../src/store/local.ts'

/** @param withStore the store's clock is as wrong, as on the machine's own disk */
export function expireAhead(lake, by: number, { withStore = false } = {}) {
  const config = lake.config()
  standIns.set(config, { clock: { ...systemClock, now: () => Date.now() + by } })
  const { list } = LocalStore.prototype
  const listing = vi.spyOn(LocalStore.prototype, 'list').mockImplementation(async function (...words) {
    const files = await list.apply(this, words)
    return withStore ? files.map((file) => ({ ...file, modifiedAt: file.modifiedAt + by })) : files
  })
  return expire(config, { apply: true }).finally(() => listing.mockRestore())
}
