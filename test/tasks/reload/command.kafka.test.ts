import { expect, it, vi } from 'vitest'
import { RELOAD_MARK } from '../../../src/table/marks.ts'
import { BLOCKS } from '../../docs/pages.ts'
import { at, sluice } from '../../operations/helpers.ts'
import { LOST_ID, lost, start } from '../../operations/letters/helpers.ts'
import { BAD, ID, REC, record } from '../../sink/helpers.ts'
import { kafkaLake } from '../../sink/kafka-lake.ts'
import { describeWithKafka, produce, withAdmin } from '../../support/kafka.ts'
import { describeWithPython } from '../../support/python.ts'

const KEPT = { 'retention.ms': -1 }
const COUNT = 900

describeWithKafka('the reload command', () => {
  describeWithPython('on Kafka', () => {
    it('is killed beside a daemon, a replay and a compaction, and leaves each event once', {
      timeout: 180_000,
    }, async () => {
      const dataset = { name: 'orders', batch: { maxEvents: 40, maxAge: '50ms' }, maintenance: false }
      const lake = await kafkaLake({ partitions: 2, topic: KEPT, dataset })
      // From 09:30 to 11:30, of which every tenth is a letter for good, and every tenth until its schema is back.
      const events = Array.from({ length: COUNT }, (_, n) => ({
        partition: n % 2,
        timestamp: `${at('09:30') + n * 8000}`,
        headers: { trace: 'x' },
        value: n % 10 === 3 ? BAD : n % 10 === 6 ? lost(`${n}`) : lake.good(`${n}`)[0],
      }))
      await produce(lake.name, events)
      expect(await lake.run('--until-caught-up').status).toBe(0)

      Object.assign(lake.json.datasets[0], {
        headers: true,
        schemaOverrides: { [LOST_ID]: lake.file('rec.avsc', REC) },
      })
      const daemon = lake.run()
      const { code } = BLOCKS.find(({ page, code }) => page === 'docs/offsets.md' && code.startsWith('sluice reload'))
      const [preview, reload] = code
        .trim()
        .split('\n')
        .map((line) => line.replace('sluice ', ''))
      expect((await sluice(lake, preview)).out).toContain(
        'would replace 360 rows and 90 letters with 405 rows and 45 letters',
      )

      const table = await lake.table('orders')
      const steps = () => table.refresh().then(() => table.mark(RELOAD_MARK) ?? 0)
      let live = 0
      const feed = () => lake.produce([...lake.good(`live ${live++}`), BAD], live % 2)
      for (const rival of ['compact --yes', `dlq replay --schema-id ${LOST_ID} --yes`, reload]) {
        const [before, victim, beside] = [await steps(), start(lake, reload), sluice(lake, rival)]
        await feed()
        await vi.waitFor(async () => expect(await steps()).toBeGreaterThan(before + 1), {
          timeout: 60_000,
          interval: 5,
        })
        victim.child.kill('SIGKILL')
        await feed()
        expect(await beside).toMatchObject({ status: 0 })
        expect(await sluice(lake, 'audit')).toMatchObject({ status: 0 })
      }

      expect(await sluice(lake, 'wait --through now')).toMatchObject({ status: 0 })
      daemon.kill('SIGKILL')
      const rows = await lake.rows({ table: 'orders', reader: 'duckdb' })
      const isRange = ({ timestamp }) => timestamp >= at('10:00') && timestamp < at('11:00')
      const good = events.flatMap((event, n) => (event.value === BAD ? [] : `${n} ${isRange(event) || n % 10 === 6}`))
      const later = Array.from({ length: live }, (_, n) => `live ${n} false`)
      expect(rows.map(({ id, _headers }) => `${id} ${_headers?.length > 0}`).sort()).toEqual([...good, ...later].sort())
      expect((await sluice(lake, 'audit --kafka --json')).json).toMatchObject({
        ok: true,
        datasets: [{ letters: 90 + live }],
      })
      expect((await sluice(lake, 'status --json')).json.datasets).toMatchObject([{ letters: 90 + live }])
    })

    it('says which rows it keeps, and exits with 3 for them', async () => {
      const lake = await kafkaLake({ topic: KEPT })
      await produce(lake.name, [{ value: lost('a'), timestamp: `${at('10:00')}` }])
      lake.json.datasets[0].schemaOverrides = { [LOST_ID]: lake.file('rec.avsc', REC) }
      await lake.run('--until-caught-up').status
      lake.json.datasets[0].schemaOverrides = { [LOST_ID]: lake.file('wrong.avsc', record('rec', ID)) }
      const reload = (more) => sluice(lake, `reload --from 2026-03-01T10:00:00Z --to 2026-03-01T11:00:00Z ${more}`)
      expect(await reload('--partition 0')).toMatchObject({ status: 0, out: expect.stringContaining('1 row KEPT') })
      expect(await reload('--yes')).toMatchObject({ status: 3, err: expect.stringContaining('--replace-all') })
      expect(await lake.ids()).toEqual(['a'])
      expect(await reload('--replace-all --yes')).toMatchObject({ status: 0, out: expect.stringContaining('1 letter') })
    })

    it('changes nothing once Kafka has deleted the start of the range', async () => {
      const lake = await kafkaLake({ topic: KEPT })
      const times = ['10:00', '10:20', '10:40']
      await produce(
        lake.name,
        times.map((time) => ({ value: lake.good(time)[0], timestamp: `${at(time)}` })),
      )
      await lake.run('--until-caught-up').status
      await withAdmin(async (admin) => {
        await admin.fetchTopicOffsets(lake.name)
        await admin.deleteTopicRecords({ topic: lake.name, partitions: [{ partition: 0, offset: '2' }] })
      })
      const { version } = await lake.table()
      const { status, err } = await sluice(lake, 'reload --from 2026-03-01T10:00:00Z --to 2026-03-01T11:00:00Z --yes')
      expect([status, err]).toEqual([3, expect.stringContaining('nothing was reloaded: Kafka no longer holds 2 of')])
      expect([(await lake.table()).version, await lake.ids()]).toEqual([version, times])
    })
  })
})
