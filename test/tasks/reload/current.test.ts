import { expect, it } from 'vitest'
import { at } from '../../operations/helpers.ts'
import { describeWithPython } from '../../support/python.ts'
import { keyedLake } from './helpers.ts'

describeWithPython('a current table', () => {
  it('follows a reload and a rewind', async () => {
    const lake = await keyedLake()
    lake.keepCurrent()
    await lake.put('a 09:00', 'a 10:00', 'b 10:10', 'c 10:20', 'c 11:00')
    lake.settings.skip = ['10:00', '10:10', '10:20'].map((equals) => ({ field: 'id', equals }))
    await lake.reload('10:00', '11:00')
    expect([await lake.current(), (await lake.audit()).ok]).toEqual([['a 09:00', 'c 11:00'], true])
    delete lake.settings.skip
    await lake.rewind('earliest')
    await lake.start({ until: at('11:00') }).done
    expect([await lake.current(), (await lake.audit()).ok]).toEqual([['a 10:00', 'b 10:10', 'c 11:00'], true])
  })

  it('takes in the rows that are to expire, and keeps them', async () => {
    const lake = await keyedLake()
    await lake.put('a 09:00', 'b 09:10', 'b 11:00')
    lake.keepCurrent()
    expect(await lake.expireBefore('10:00')).toMatchObject([{ table: 'events', rows: 2 }])
    await lake.put('c 12:00')
    await lake.reload('08:00', '13:00')
    expect(await lake.ids()).toEqual(['11:00', '12:00'])
    expect([await lake.current(), (await lake.audit()).ok]).toEqual([['a 09:00', 'b 11:00', 'c 12:00'], true])
  })
})
