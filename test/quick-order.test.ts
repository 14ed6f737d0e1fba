import { expect, it } from 'vitest'
import { byUrgency } from '../scripts/quick-order.mjs'

it('orders the quick run: what failed, what is nearest to a change, and then the quickest', () => {
  const ordered = {
    'test/sink/failed.test.ts': { millis: 90_000, hasFailed: true },
    'test/cli/edited.test.ts': { millis: 80_000 },
    'test/table/delta/near.test.ts': { millis: 70_000 },
    'test/table/iceberg/less-near.test.ts': { millis: 60_000 },
    'test/core/quick.test.ts': { millis: 100 },
    'test/core/new.test.ts': undefined,
    'test/core/slow.test.ts': { millis: 50_000 },
  }
  const compare = byUrgency(['src/table/delta/actions.ts', 'test/cli/edited.test.ts', 'README.md'], ordered)
  expect(Object.keys(ordered).reverse().sort(compare)).toEqual(Object.keys(ordered))
})
