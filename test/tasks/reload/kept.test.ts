import { describe, expect, it } from 'vitest'
import { replayLetters } from '../../../src/index.ts'
import { BAD } from '../../sink/helpers.ts'
import { timedLake } from './helpers.ts'

const MENDED = ['09:00', '11:00', 'mended']

const mend = (lake, more = {}) =>
  replayLetters(lake.config(), {
    apply: true,
    filter: { id: 'events/0/1' },
    transform: (event) => ({ ...event, value: lake.good('mended')[0], ...more }),
  })

/** Offset 1 is a row that a transform has mended, and offset 2 a letter. */
async function mendedLake(more?) {
  const lake = await timedLake()
  await lake.land('09:00', ['10:00', BAD], ['10:30', BAD], '11:00')
  await mend(lake, more)
  return lake
}

describe('a row whose event fails when it is read again', () => {
  it.each([
    ['save', 1],
    ['discard', 0],
  ])('stays through reloads and rewinds under %s', async (failurePolicy, letters) => {
    const lake = await mendedLake()
    lake.settings.failurePolicy = failurePolicy
    const rewind = () => lake.rewind('earliest').then(() => lake.catchUp())
    async function reload() {
      const preview = await lake.reload('09:00', '12:00', { apply: false })
      expect(await lake.reload('09:00', '12:00')).toEqual(preview)
      expect(preview).toMatchObject({ kept: 1, rows: 2, replacedRows: 2, letters, discarded: 1 - letters })
    }
    for (const readAgain of [reload, rewind, reload, rewind]) {
      await readAgain()
      expect(await lake.ids()).toEqual(MENDED)
      await lake.expectCounts({ rows: 3, letters })
    }
    expect(await lake.epochs()).toMatchObject([{ rows: 1, kept: 0 }, { kept: 1 }, { rows: 2, kept: 1 }])
    expect(lake.logged('keep their old rows')).toHaveLength(2)
  })

  it('is not shown to the policy', async () => {
    const lake = await mendedLake()
    lake.settings.failurePolicy = { type: 'retry', attempts: 1 }
    expect(await lake.reload('09:00', '10:15')).toMatchObject({ kept: 1, rows: 1 })
  })

  it.each([false, true])('goes on request, also after a rewind has kept it: %s', async (isRewound) => {
    const lake = await mendedLake()
    if (isRewound) await lake.rewind('earliest').then(() => lake.catchUp())
    expect(await lake.reload('09:00', '12:00', { replaceAll: true })).toMatchObject({ kept: 0, letters: 2 })
    await lake.expectCounts({ rows: 2, letters: 2 })
  })

  it('stays if a replay has made it while the batch was open', async () => {
    const lake = await timedLake()
    await lake.land('09:00', ['10:00', BAD], '11:00')
    const hook = Symbol.for('before the commit')
    let mending: Promise<unknown> | undefined
    globalThis[hook] = () => {
      mending ??= mend(lake)
      return mending
    }
    const source = `export default () => ({ handle: () => globalThis[Symbol.for('${hook.description}')](), sync() {}, close() {} })`
    lake.settings.failurePolicy = { module: lake.file('policy.mjs', source) }
    expect(await lake.reload('09:00', '12:00')).toMatchObject({ kept: 1, discarded: 0 })
    expect(await lake.ids()).toEqual(MENDED)
    await lake.expectCounts({ rows: 3 })
  })

  it('stays if the transform has changed its time', async () => {
    const lake = await mendedLake({ timestamp: 1234 })
    await lake.rewind('earliest')
    await lake.catchUp()
    expect(await lake.ids()).toEqual(MENDED)
    await lake.expectCounts({ rows: 3, letters: 1 })
  })

  it.each([
    ['fails again', BAD, 'mended'],
    ['now lands', undefined, 'again'],
  ])('is not doubled if its time was changed, it is the last repeat and it %s', async (_, value, id) => {
    const lake = await timedLake()
    await lake.land('09:00', ['10:00', BAD])
    await mend(lake, { timestamp: 1234 })
    lake.topic[0].events[1].value = value ?? lake.good(id)[0]
    await lake.rewind('earliest')
    // A new leader's events follow in the same batch.
    lake.topic[0].epochEnds = [2]
    await lake.land('11:00')
    expect(await lake.ids()).toEqual(['09:00', '11:00', id])
    await lake.expectCounts({ rows: 3 })
  })

  it('does not stand in for another event that has its offset after a cut', async () => {
    const lake = await timedLake()
    await lake.land('09:00', '10:00', '11:00')
    await lake.rewind({ offset: 1 })
    lake.topic[0].keep(0, 2)
    await lake.land(['13:00', BAD])
    expect(await lake.letterIds()).toEqual(['events/0/2@1'])
    await lake.expectCounts({ rows: 3, letters: 1 })
  })
})
