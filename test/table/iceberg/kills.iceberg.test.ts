import { expect, inject, it, onTestFinished } from 'vitest'
import { startFaultyProxy } from '../../../sandbox/faulty-proxy.mjs'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { runWithKills } from '../../support/kills.ts'
import { auditOf, filesIn, vacuumNow } from './helpers.ts'

const isCommit = ({ method, url }) => method === 'POST' && url.endsWith('/tables/events')
const nthCommit = (number) => (request, requests) => isCommit(request) && requests.filter(isCommit).length === number

/** Spoils every other commit, and some other requests. */
function badWeather() {
  const faults = [
    { repeat: true },
    { reply: 'lost' },
    { refuse: { status: 503 } },
    { reply: 'cut' },
    { reply: 'late', delay: 100 },
  ]
  const counts = { true: 0, false: 0 }
  const plan = (request) =>
    ++counts[isCommit(request)] % (isCommit(request) ? 2 : 4) === 0
      ? faults[plan.injected++ % faults.length]
      : undefined
  return Object.assign(plan, { injected: 0 })
}

describeWithCatalog('behind a proxy that loses and repeats', () => {
  it('ingest and replay land each event once, wherever they are killed', { timeout: 200_000 }, async () => {
    const proxy = await startFaultyProxy(inject('catalog').url)
    onTestFinished(proxy.stop)
    const dataset = { parser: 'json', batch: { maxEvents: 5 }, maintenance: false }
    const lake = await createIcebergLake({ dataset, catalog: { url: proxy.endpoint } })
    const ids = Array.from({ length: 60 }, (_, id) => id)
    const file = lake.file('events.jsonl', ids.map((id) => `{"id":${id}${id % 5 === 4 ? '' : '}'}\n`).join(''))
    const weather = badWeather()
    async function run(words, fatal, rows) {
      const { ending, log } = await runWithKills(lake, proxy, words, fatal, weather)
      expect([0, 3], log).toContain(ending)
      expect((await lake.rows()).map(({ id }) => Number(id)).sort((a, b) => a - b)).toEqual(rows)
      expect(await auditOf(lake)).toMatchObject({ ok: true, letters: ids.length - rows.length })
    }
    await run(
      `ingest ${file}`,
      [nthCommit(3)],
      ids.filter((id) => id % 5 !== 4),
    )
    const mend = lake.file('mend.mjs', "export default ({ value }) => ({ value: Buffer.from(value + '}') })")
    await run(`dlq replay --yes --transform ${mend}`, [nthCommit(1)], ids)
    await vacuumNow(lake)
    expect(filesIn(lake, /\.parquet$/)).toHaveLength((await lake.table()).files.size)
  })
})
