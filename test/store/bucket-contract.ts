import { randomBytes } from 'node:crypto'
import { describe, expect, it } from 'vitest'
import { reservePorts } from '../../src/cli/demo/processes.ts'
import { audit, check, compact, vacuum } from '../../src/index.ts'
import { PART_BYTES } from '../../src/store/multipart.ts'
import { openStore } from '../../src/store/open.ts'
import { sluice } from '../operations/helpers.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { BAD } from '../sink/helpers.ts'
import { badWeather, type emulated, inTurn, SLOW_DOWN, writes } from '../support/clouds.ts'
import { createLake } from '../support/lake.ts'
import { bytes, paths, storeContract } from './contract.ts'

export const isCommit = writes(/\/commit/)

/** What every `BucketDriver` promises. `requests` tells the cloud's kinds of request apart, and names its `condition`. */
export function bucketContract({ server, place }: ReturnType<typeof emulated>, requests) {
  const { condition, isConditional, isPart, isCompletion, created } = requests

  describe('under faults', () => storeContract(async () => (await place(badWeather())).store))

  it.each([
    ['a 503', [SLOW_DOWN, SLOW_DOWN]],
    ['a lost reply', [{ reply: 'lost' }]],
    ['a try that arrives before the next', [{ reply: 'late' }, { delay: 200 }]],
    ['a try that arrives after the next', [{ reply: 'late', delay: 300 }]],
  ])('knows whether a conditional put has won after %s', async (_, faults) => {
    const { store, direct, proxy } = await place()
    for (const text of ['first', 'second']) {
      proxy.plan = inTurn(faults, isCommit)
      expect(await store.putIfAbsent('commit', bytes(text))).toBe(text === 'first')
      await proxy.settle()
      expect([String(await direct.get('commit')), proxy.plan.remaining]).toEqual(['first', []])
    }
  })

  it('rejects a conditional put while it cannot know', async () => {
    const { store } = await place((request) => (isCommit(request) ? { reply: 'lost' } : undefined))
    await expect(store.putIfAbsent('commit', bytes('a'))).rejects.toThrow(`cannot write ${store.url}/commit`)
  })

  it.each(['run', 'check'])('%s refuses a store that ignores the condition before any event comes', async (command) => {
    const { config, direct } = await place((request) => isConditional(request) && { refuse: { status: created } })
    const lake = await createLake({ config: { store: config } })
    const outcome =
      command === 'run' ? await lake.start().done.catch((error) => error.message) : await sluice(lake, command)
    expect([JSON.stringify(outcome), await direct.list('')]).toEqual([
      expect.stringContaining(`ignores ${condition}`),
      [],
    ])
  })

  it.each(['cut', 'stalled'])('asks again when the body of an object, a 404 or a listing is %s', async (reply) => {
    const { store, direct, proxy } = await place(undefined, { timeout: 500 })
    await direct.put('a', [bytes('whole')])
    for (const [ask, answer] of [
      [() => store.get('a'), bytes('whole')],
      [() => store.get('b'), null],
      [() => paths(store.list('')), ['a']],
    ]) {
      proxy.plan = inTurn([{ reply }])
      expect([await ask(), proxy.plan.remaining]).toEqual([answer, []])
    }
  })

  it.each([
    ['a part', isPart],
    ['its completion', isCompletion],
  ])('lands a large upload though the reply to %s is lost', async (_, matches) => {
    const large = randomBytes(PART_BYTES + 10)
    const { store, direct, proxy } = await place(inTurn([{ reply: 'lost' }], matches))
    const upload = await store.upload('a')
    await upload.write([large])
    await upload.finish()
    expect([(await direct.get('a')).equals(large), proxy.plan.remaining]).toEqual([true, []])
  })

  it('rejects a large upload whose part is refused, and shows nothing of it', async () => {
    const { store, direct } = await place((request) => isPart(request) && { refuse: { status: 400 } })
    const upload = await store.upload('a')
    await upload.write([Buffer.alloc(PART_BYTES + 10)])
    await expect(upload.finish()).rejects.toMatchObject({ code: 'STORE_FAILED', status: 400 })
    await upload.abort()
    expect(await direct.list('')).toEqual([])
  })

  it('passes sluice check, and keeps the letters of a table on disk', async () => {
    const { config, direct } = await place()
    const lake = await dlqLake({ dataset: { deadLetters: { url: config.url } } })
    lake.json.store.endpoint = config.endpoint
    lake.send(lake.good('a'))
    lake.send([BAD])
    await lake.catchUp()
    expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ rows: 1, letters: 1 }] })
    expect(await paths(direct.list(''))).toEqual([expect.stringContaining('/topics/')])
    const checked = await createLake({ config: { store: config } })
    expect((await check(checked.config())).services).toContainEqual({ name: 'store', address: config.url })
  })

  it('names a missing bucket, which is not an empty one', async () => {
    const store = await openStore(`${server.url.replace(server.bucket, 'no-such-bucket')}/lake`, {
      endpoint: server.endpoint,
    })
    for (const call of [() => store.get('a'), () => store.list('')]) {
      await expect(call()).rejects.toMatchObject({
        code: 'INVALID_CONFIG',
        message: expect.stringMatching(/no-such-bucket.* does not exist/),
      })
    }
  })

  it('names an endpoint where nothing listens', async () => {
    const [port] = await reservePorts([0])
    const store = await openStore(server.url, { endpoint: `http://127.0.0.1:${port}` })
    await expect(store.get('a')).rejects.toThrow(`cannot read ${store.url}/a: connect ECONNREFUSED 127.0.0.1:${port}`)
  })

  it("does not take another server's 404 for an empty bucket", async () => {
    const { store, proxy } = await place(() => ({ refuse: { status: 404 } }))
    await expect(store.get('a')).rejects.toThrow('HTTP 404')
    proxy.plan = inTurn([{ refuse: { status: 404 } }])
    await expect(store.list('')).rejects.toMatchObject({ code: 'STORE_FAILED' })
  })
}

/** Lands in the store of a config, and then compacts, vacuums and audits. */
export async function expectUpkeep(store): Promise<void> {
  const lake = await dlqLake({ config: { store } })
  // Enough for a checkpoint, from which the log is listed.
  for (let commit = 0; commit < 12; commit++) {
    lake.send(lake.good(`${commit}`))
    await lake.catchUp()
  }
  expect((await compact(lake.config(), { apply: true })).tables).toMatchObject([{ removedFiles: 12 }])
  expect((await vacuum(lake.config(), { apply: true, retention: 0 })).tables).toMatchObject([{ removedFiles: 12 }])
  expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ rows: 12 }] })
}
