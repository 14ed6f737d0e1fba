import { randomBytes } from 'node:crypto'
import { readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, it, onTestFinished, vi } from 'vitest'
import { openStore } from '../../src/store/open.ts'
import { StoreFullError, withReserve } from '../../src/store/store.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { describeWithSmallDisk, smallDisk } from '../support/small-disk.ts'
import { tempFolder } from '../table/helpers.ts'
import { sluice } from '../tasks/helpers.ts'
import { bytes, paths } from './contract.ts'

it('keeps the bytes of large uploads in order, wherever their writes begin and end', async () => {
  const store = await openStore(tempFolder(), {})
  const sizes = [[4], [600_000, 1, 4095], [4096 - (604_100 % 4096)], [2 << 20], [(3 << 20) + 1, 0, 17], [3], [1 << 20]]
  // More at once than can bypass the page cache.
  const uploads = Array.from({ length: 18 }, async (_, index) => {
    const writes = sizes.map((chunks) => chunks.map((size) => randomBytes(size + index)))
    const upload = await store.upload(`${index}`)
    for (const chunks of writes) await upload.write(chunks)
    await upload.finish()
    return (await store.get(`${index}`)).equals(Buffer.concat(writes.flat()))
  })
  expect(await Promise.all(uploads)).toEqual(Array(18).fill(true))
})

describeWithSmallDisk('a local store on a full disk', () => {
  /** Its reserve is of 1 MiB. */
  async function fullStore() {
    const folder = tempFolder()
    const disk = smallDisk(folder)
    const store = (await openStore(join(folder, 'lake'), {})).child('table')
    await store.put('first', [bytes('1')])
    disk.fill()
    return { disk, store }
  }

  it('takes reports and work that frees space, but no data, until there is room again', async () => {
    const { disk, store } = await fullStore()
    for (let round = 0; round < 2; round++) {
      await withReserve(store, 'reporting').put('hold', [bytes(`held ${round}`)])
      expect(await withReserve(store, 'freeing').child('log').putIfAbsent(`${round}`, bytes('commit'))).toBe(true)
      for (const write of [
        store.put('data', []),
        store.putIfAbsent('data', bytes('')),
        store.upload('data'),
        store.probe(),
      ].map((each) => each.catch((error) => error)))
        expect(await write).toBeInstanceOf(StoreFullError)
      disk.clear()
      await store.put('first', [])
      expect(readdirSync(join(store.url, '../.sluice-reserve'))).toHaveLength(16)
      disk.fill()
    }
    expect(await paths(store.list(''))).toEqual(['first', 'hold', 'log/0', 'log/1'])
    expect(String(await store.get('hold'))).toBe('held 1')
  })

  it('keeps room for freeing space from reports that another program keeps crowding out', async () => {
    const { disk, store } = await fullStore()
    const report = () => withReserve(store, 'reporting').put('hold', [bytes('held')])
    for (let round = 0; round < 8; round++) await report().then(disk.fill)
    await expect(report()).rejects.toBeInstanceOf(StoreFullError)

    const whole = randomBytes(400_000)
    const upload = await withReserve(store, 'freeing').upload('copy')
    for (const piece of [whole.subarray(0, 100_001), whole.subarray(100_001)]) await upload.write([piece])
    await upload.finish()
    expect((await store.get('copy')).equals(whole)).toBe(true)
  })

  it('leaves nothing of a write that is larger than the reserve', async () => {
    const { store } = await fullStore()
    await expect(withReserve(store, 'freeing').put('large', [Buffer.alloc(2 << 20)])).rejects.toThrow('ENOSPC')
    expect(readdirSync(store.url)).toEqual(['first'])
  })
})

it.each([
  ...['EPERM', 'ENOTSUP', 'ENOSYS'].map((code) => [
    `has no hard links (${code})`,
    `async () => { throw Object.assign(new Error('link'), { code: '${code}' }) }`,
  ]),
  ['lets a hard link replace a file', 'fs.promises.copyFile'],
])('check fails on a mount that %s', async (fault, link) => {
  const lake = await dlqLake()
  const mount = join(lake.folder, 'mount.mjs')
  const imports = "import fs from 'node:fs'; import { syncBuiltinESMExports } from 'node:module'"
  writeFileSync(mount, `${imports}; fs.promises.link = ${link}; syncBuiltinESMExports()`)
  vi.stubEnv('NODE_OPTIONS', `--import=${pathToFileURL(mount)}`)
  onTestFinished(() => void vi.unstubAllEnvs())
  const { status, out } = await sluice(lake, 'check')
  expect([status === 0, out]).toEqual([false, expect.stringContaining(fault)])
  expect(readdirSync(lake.folder).filter((name) => /^lake$|sluice-tmp/.test(name))).toEqual([])
})
