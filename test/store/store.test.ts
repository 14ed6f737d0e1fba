import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { describe, expect, it } from 'vitest'
import { LocalStore } from '../../src/store/local.ts'
import { MemoryStore } from '../../src/store/memory.ts'
import { openStore } from '../../src/store/open.ts'
import { escapeSegment } from '../../src/store/paths.ts'
import { FaultyStore, scriptedFaults } from '../support/faulty-store.ts'
import { tempFolder } from '../table/helpers.ts'
import { bytes, paths, storeContract } from './contract.ts'

describe.each([
  ['LocalStore', () => new LocalStore(join(tempFolder(), 'not', 'yet'))],
  ['LocalStore with a reserve', () => LocalStore.open(join(tempFolder(), 'not', 'yet'))],
  ['MemoryStore', () => new MemoryStore()],
  ['FaultyStore without faults', () => new FaultyStore(new MemoryStore())],
])('%s', (_, newStore) => storeContract(newStore))

it('leaves no temporary file after a lost race', async () => {
  const store = new LocalStore(tempFolder())
  await Promise.all([store.putIfAbsent('a', bytes('1')), store.putIfAbsent('a', bytes('2'))])
  expect(readdirSync(store.url)).toEqual(['a'])
})

it('opens paths and file: URLs, and names a scheme that it lacks', async () => {
  const folder = join(tempFolder(), 'my lake')
  expect((await openStore(folder)).url).toBe(folder)
  expect((await openStore(pathToFileURL(folder).href)).url).toBe(folder)
  await expect(openStore('ftp://user:secret@localhost/x')).rejects.toThrow(/^this ftp:\/\/ URL names no store/)
})

it('turns any text into a distinct, short folder name', () => {
  const texts = ['..', '.', 'A/A', 'A%2FA', 'é'.repeat(500), `${'é'.repeat(500)}x`, 'a'.repeat(249), 'orders.v1']
  const names = texts.map(escapeSegment)
  expect(new Set(names).size).toBe(texts.length)
  for (const name of names) expect(name).toMatch(/^[\w%-][\w%.-]{0,119}$/)
  expect(names.at(-1)).toBe('orders.v1')
})

it('injects faults before, after and long after a write', async () => {
  const inner = new MemoryStore()
  const store = new FaultyStore(inner, scriptedFaults(['fail', 'lose', 'late']))
  for (const path of ['failed', 'lost', 'late']) await expect(store.put(path, [])).rejects.toThrow('injected')
  expect(await paths(inner.list(''))).toEqual(['lost'])
  await store.settle()
  expect(await paths(inner.list(''))).toEqual(['late', 'lost'])
})

it.each(['get', 'getRange', 'put', 'putIfAbsent', 'upload', 'list', 'listFolders', 'listTemporary', 'delete', 'probe'])(
  'reports a failed %s on a local disk as a failure of the store',
  async (method) => {
    const parent = new LocalStore(tempFolder())
    await parent.put('file', [])
    const store = parent.child('file/below')
    await expect(store[method]('a', method === 'put' ? [] : '')).rejects.toMatchObject({
      code: 'STORE_FAILED',
      message: expect.stringMatching(/^cannot \w+ .*file\/below.*ENOTDIR/),
    })
  },
)
