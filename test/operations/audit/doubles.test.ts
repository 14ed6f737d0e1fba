import { expect, it } from 'vitest'
import { audit, reload, replayLetters, setOffsets } from '../../../src/index.ts'
import { positionMarks, startAt } from '../../../src/table/positions.ts'
import { BAD, REC, recLake } from '../../sink/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { at, catchUpBesideOldCopies, deltaRs, mendAsShown, sluice, span } from '../helpers.ts'

async function rewindable(options = {}) {
  const lake = await recLake(options)
  return Object.assign(lake, {
    // A {record} dataset doubles them to this day.
    catchUp: lake.at().isByRecord ? lake.catchUp : () => catchUpBesideOldCopies(lake),
    set: async (to, more?) =>
      (await setOffsets(lake.config(), { broker: lake.source, apply: true, allowDoubles: true, to, ...more }))
        .datasets[0],
    audit: async (more?) => (await audit(lake.config(), { broker: lake.source, kafka: true, ...more })).datasets[0],
    doubled: async () => (await lake.audit()).partitions[0].epochs.map(({ doubled }) => doubled.offsets),
    /** One event for each of these times, which is also its id. */
    async land(...times) {
      lake.send(times.map((time) => ({ value: lake.good(time)[0], timestamp: at(time) })))
      await lake.catchUp()
    },
    /** As the first release's `offsets set` did, with no mark of a cut. */
    async setUnmarked(offset) {
      const from = await lake.position()
      const marks = positionMarks(from, { ...startAt(lake.topic[0], offset), epoch: from.epoch + 1 })
      await (await lake.table()).commit({ marks })
    },
  })
}

const HOURS = ['09:00', '10:00', '10:30', '11:00', '12:00']

describeWithPython('events that a rewind has doubled', () => {
  it.each([
    [{}, 'events'],
    [{ name: '{record}', topics: ['events'] }, 'rec'],
  ])('are DOUBLED until they are mended as the audit shows: %j', async (dataset, table) => {
    const lake = await rewindable({ dataset })
    await lake.land(...HOURS)
    await lake.set({ time: at('10:00') })
    await lake.catchUp()
    const { status, out } = await sluice(lake, 'audit')
    expect([status, out]).toEqual([3, expect.stringContaining('DOUBLED: 4 offsets: 1-4')])
    expect((await mendAsShown(out)).status).toBe(0)
    expect([await lake.ids(table), (await lake.audit()).ok]).toEqual([HOURS, true])
  })

  it('keep their newest row, else their newest letter, and events that were read once stay', async () => {
    const lake = await rewindable()
    const early = Buffer.from(lake.good('early')[0])
    early.writeInt32BE(lake.write.id + 1, 1)
    lake.send([...lake.good('a'), BAD, early, { offset: 9, value: lake.good('b')[0] }, ...lake.good('once', 'c')])
    await lake.catchUp()
    lake.writer({ ...REC, doc: 'registered late' })
    await lake.set('earliest')
    lake.topic[0].events = lake.topic[0].events.filter(({ offset }) => offset !== 10n)
    await lake.catchUp()
    expect(await lake.doubled()).toEqual([[span(0, 2), span(9), span(11)], []])
    const { out } = await sluice(lake, 'audit')
    expect(out).toContain('(_offset BETWEEN 0 AND 9 OR _offset BETWEEN 11 AND 11)')
    expect((await mendAsShown(out)).status).toBe(0)
    expect([await lake.ids(), await lake.letterIds()]).toEqual([['a', 'b', 'c', 'early', 'once'], ['events/0/1@1']])
  })

  it('are mended by a reload', async () => {
    const lake = await rewindable()
    await lake.land(...HOURS)
    await lake.set({ offset: 3 })
    await lake.catchUp()
    await reload(lake.config(), { broker: lake.source, from: at('11:00'), to: at('13:00'), apply: true })
    expect([await lake.ids(), (await lake.audit()).ok]).toEqual([HOURS, true])
  })

  it('are still told by their times after another engine has rewritten the files', async () => {
    const lake = await rewindable()
    await lake.land(...HOURS)
    await lake.set({ offset: 3 })
    await lake.catchUp()
    await deltaRs(lake, 'table.update({"msg": "\'x\'"}, predicate="_epoch = 0")')
    expect(await lake.doubled()).toEqual([[span(3, 4)], []])
  })
})

it('keeps a row, and purges the later letter of its event', async () => {
  const lake = await rewindable()
  await lake.land('09:00')
  await lake.set('earliest')
  lake.topic[0].events[0].value = BAD
  await lake.catchUp()
  expect(await lake.doubled()).toEqual([[], [span(0)]])
  expect(await lake.audit({ purgeDoubledLetters: true })).toMatchObject({
    ok: false,
    doubles: { rows: [], letters: 1 },
  })
  expect(await lake.audit({ purgeDoubledLetters: true, apply: true })).toMatchObject({ ok: true, rows: 1, letters: 0 })
})

it('takes the reused offsets of a recreated topic for other events', async () => {
  const lake = await rewindable()
  await lake.land(...HOURS)
  lake.topic = lake.source.createTopic('events')
  await lake.set('earliest', { ifLost: true })
  await lake.land(...HOURS)
  expect(await lake.audit()).toMatchObject({ ok: true, rows: 10 })
})

it('takes those of a log that was cut for other events, though they have the same times', async () => {
  const lake = await rewindable()
  await lake.land(...HOURS)
  lake.topic[0].keep(0, 3)
  await lake.set({ offset: 3 }, { ifLost: true })
  await lake.land(...HOURS.slice(3))
  expect(await lake.audit()).toMatchObject({ ok: true, rows: 7 })
  await lake.set({ offset: 2 })
  await lake.catchUp()
  expect(await lake.doubled()).toEqual([[span(2)], [span(3, 4)], []])
})

it('tells a cut that left no mark from a rewind by the times of the events', async () => {
  const lake = await rewindable()
  await lake.land(...HOURS)
  lake.topic[0].keep(0, 3)
  await lake.setUnmarked(2)
  await lake.land('13:00', '14:00')
  expect(await lake.doubled()).toEqual([[span(2)], []])
})

it('does not take a time that a replay has changed for a cut', async () => {
  const lake = await rewindable()
  lake.send([BAD, ...lake.good('b')])
  await lake.catchUp()
  const value = JSON.stringify([...lake.good('a')[0]])
  const transform = lake.file('mend.mjs', `export default () => ({ timestamp: 1, value: Buffer.from(${value}) })`)
  expect((await sluice(lake, `dlq replay --transform ${transform} --yes`)).status).toBe(0)
  await lake.set('earliest')
  await lake.catchUp()
  expect(await lake.doubled()).toEqual([[span(1)], [span(0)]])
})

it.each([{}, { name: '{record}', topics: ['events'] }])(
  'nor if it is the last that is doubled: %j',
  async (dataset) => {
    const lake = await rewindable({ dataset })
    lake.send([...lake.good('a'), BAD])
    await lake.catchUp()
    await replayLetters(lake.config(), { apply: true, transform: () => ({ timestamp: 1, value: lake.good('b')[0] }) })
    await lake.set('earliest')
    lake.topic[0].epochEnds = [2]
    await lake.land('13:00')
    expect(await lake.doubled()).toEqual([[span(0)], [span(1)]])
  },
)
