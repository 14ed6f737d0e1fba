import { randomBytes } from 'node:crypto'
import { expect, it, vi } from 'vitest'
import { forEachLimited } from '../../src/core/concurrency.ts'
import { byPath } from '../../src/store/paths.ts'

export const bytes = (text) => Buffer.from(text)
export const paths = async (listing) => (await listing).map(({ path }) => path)

/** What every store promises. */
export function storeContract(newStore) {
  objectContract(newStore)

  it('lets exactly one of many racers create an object', async () => {
    const store = await newStore()
    const won = await Promise.all(Array.from({ length: 20 }, (_, at) => store.putIfAbsent('a/b', bytes(`${at}`))))
    expect(won.filter(Boolean)).toHaveLength(1)
    expect(String(await store.get('a/b'))).toBe(`${won.indexOf(true)}`)
  })

  it('tells the winner from racers with the same bytes', async () => {
    const store = await newStore()
    const won = await Promise.all(Array.from({ length: 10 }, () => store.putIfAbsent('a', bytes('same'))))
    expect(won.filter(Boolean)).toHaveLength(1)
  })
}

/** All but the races, which are slow on SeaweedFS. */
export function objectContract(newStore) {
  it('creates an object only if it is absent', async () => {
    const store = await newStore()
    const created = [await store.putIfAbsent('a', bytes('1')), await store.putIfAbsent('a', bytes('2'))]
    expect([created, String(await store.get('a'))]).toEqual([[true, false], '1'])
  })

  it('starts empty', async () => {
    const store = await newStore()
    await store.delete('a/b')
    expect([await store.get('a/b'), await store.list('')]).toEqual([null, []])
  })

  it('creates, replaces and deletes an object', async () => {
    const store = await newStore()
    await store.put('a/b', [])
    expect(await store.get('a/b')).toEqual(bytes(''))
    await store.put('a/b', Array(3000).fill(bytes('xy')))
    expect(String(await store.get('a/b'))).toBe('xy'.repeat(3000))
    expect(await store.list('a')).toEqual([{ path: 'a/b', size: 6000, modifiedAt: expect.any(Number) }])
    await store.delete('a/b')
    expect(await store.get('a/b')).toBeNull()
  })

  it('uploads from a buffer that is reused, and leaves nothing of an aborted upload', async () => {
    const store = await newStore()
    const [kept, dropped] = [await store.upload('kept'), await store.upload('dropped')]
    const chunk = bytes('ab')
    await kept.write([chunk])
    await kept.write([chunk.fill('c')])
    await kept.finish()
    await dropped.write([chunk])
    await dropped.abort()
    expect(String(await store.get('kept'))).toBe('abcc')
    expect(await paths(store.list(''))).toEqual(['kept'])
  })

  it('lists a folder at any depth, in order, past a path', async () => {
    const store = await newStore()
    const all = ['a-b', 'a/1', 'a/2.x', 'a/2/x', 'a/2/y', 'a/3', 'ab/1']
    for (const path of all.toReversed()) await store.put(path, [])
    expect(await paths(store.list('a'))).toEqual(all.slice(1, -1))
    for (const [at, after] of all.entries()) expect(await paths(store.list('', after))).toEqual(all.slice(at + 1))
    expect(await paths(store.list('', 'ab'))).toEqual(['ab/1'])
    expect(await paths(store.list('a', 'a/2'))).toEqual(all.slice(2, -1))
    expect(await paths(store.child('a').child('2').list('', 'x'))).toEqual(['y'])
  })

  it.each(['../x', 'a/../../x', '/x', 'a//b', '.', 'a\\b', 'a\0'])('refuses the path %j', async (path) => {
    const store = await newStore()
    for (const method of [
      'get',
      'getRange',
      'listFolders',
      'put',
      'putIfAbsent',
      'upload',
      'list',
      'delete',
      'child',
    ]) {
      await expect(async () => store[method](path, method === 'put' ? [] : '')).rejects.toMatchObject({
        code: 'STORE_FAILED',
        message: expect.stringContaining('inside the store'),
      })
    }
  })

  it('reads a range, as far as the object goes', async () => {
    const store = await newStore()
    await store.put('a', [bytes('0123456789')])
    await store.put('empty', [])
    for (const [start, end] of [
      [0, 10],
      [2, 5],
      [9, 10],
      [7, 99],
      [3, Infinity],
      [4, 4],
      [10, 12],
      [20, 30],
    ]) {
      expect(String(await store.getRange('a', start, end))).toBe('0123456789'.slice(start, end))
    }
    expect([await store.getRange('empty', 0, 4), await store.getRange('none', 0, 4)]).toEqual([bytes(''), null])
  })

  it.each([0, 5 << 20, (11 << 20) + 1])('uploads %i bytes in uneven pieces', async (size) => {
    const store = await newStore()
    const whole = randomBytes(size)
    const upload = await store.upload('large')
    for (let at = 0, step = 1000; at < size; at += step, step *= 9) {
      const piece = Buffer.from(whole.subarray(at, at + step))
      await upload.write([piece.subarray(0, 7), piece.subarray(7, 7), piece.subarray(7)])
      piece.fill(0)
    }
    await upload.finish()
    expect((await store.get('large')).equals(whole)).toBe(true)
  })

  it('names the folders directly in a folder', async () => {
    const store = await newStore()
    for (const path of ['a/x/1', 'a/x/y/2', 'a/x-y/1', 'a/file', 'ab/z/1']) await store.put(path, [])
    const listings = await Promise.all(['', 'a', 'a/x/y', 'none'].map((folder) => store.listFolders(folder)))
    expect(listings).toEqual([['a', 'ab'], ['x', 'x-y'], [], []])
  })

  it('lists more than a page', async () => {
    const store = await newStore()
    const all = Array.from({ length: 1100 }, (_, at) => `log/${String(at).padStart(5, '0')}.json`)
    await forEachLimited(all, 32, (path) => store.put(path, []))
    expect(await paths(store.list(''))).toEqual(all)
    expect(await paths(store.list('log', 'log/00050'))).toEqual(all.slice(50))
    await store.put('log/deep/er', [])
    await store.put('other', [])
    // A put that a faulty network delivers late gives its object a new time between the two listings.
    await vi.waitFor(async () => {
      const paged = []
      for await (const page of store.listPages('log')) paged.push(...page)
      expect(paged.sort(byPath)).toEqual(await store.list('log'))
    }, 20_000)
  })

  it('keeps odd names as they are', async () => {
    const store = await newStore()
    const all = ['a b+c/d%2Fe=f', 'q?x=1&y#z', 'é<&>\'"']
    for (const path of all) await store.put(path, [bytes(path)])
    expect(await paths(store.list(''))).toEqual(all)
    for (const path of all) expect(String(await store.get(path))).toBe(path)
  })

  it('passes its probe, which leaves nothing', async () => {
    const store = await newStore()
    await store.probe()
    expect(await store.list('')).toEqual([])
  })
}
