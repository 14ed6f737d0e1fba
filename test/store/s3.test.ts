import { randomBytes } from 'node:crypto'
import { S3 } from '@aws-sdk/client-s3'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { reservePorts } from '../../src/cli/demo/processes.ts'
import { ConfigError } from '../../src/core/errors.ts'
import { audit, compact, vacuum } from '../../src/index.ts'
import { PART_BYTES } from '../../src/store/multipart.ts'
import { openStore } from '../../src/store/open.ts'
import { sluice } from '../operations/helpers.ts'
import { dlqLake } from '../operations/letters/helpers.ts'
import { createLake } from '../support/lake.ts'
import { badWeather, CONFLICT, describeWithS3, inTurn, SLOW_DOWN, s3Place, server } from '../support/s3.ts'
import { bytes, objectContract, paths, storeContract } from './contract.ts'
import { directoryBucket, namedDirectoryBucket, objectLock } from './strict-buckets.ts'

const client = () => new S3({ endpoint: server.endpoint, forcePathStyle: true })
const isCommit = ({ method, url }) => method === 'PUT' && url.includes('/commit')
const isPart = ({ url }) => url.includes('partNumber')
const isCompletion = ({ method, url }) => method === 'POST' && url.includes('uploadId')

describeWithS3('S3', () => {
  it('signs for store.region, and names the bucket in the path under store.forcePathStyle', async () => {
    const seen = []
    const { config } = await s3Place(({ url, headers }) => void seen.push([url, headers.authorization]))
    const lake = await createLake({ config: { store: { ...config, region: 'eu-north-1', forcePathStyle: true } } })
    expect((await sluice(lake, 'audit')).status).toBe(0)
    expect(seen[0]).toEqual([expect.stringMatching(`^/${server.bucket}`), expect.stringContaining('/eu-north-1/s3/')])
  })

  it('is tested on a server that lets one racing put win', async () => {
    const s3 = client()
    for (let round = 0; round < 2; round++) {
      const put = { Bucket: server.bucket, Key: `race/${round}`, IfNoneMatch: '*' }
      const racers = await Promise.allSettled([...'abcd'].map((Body) => s3.putObject({ ...put, Body })))
      const statuses = racers.map(({ value, reason }) => (value ?? reason).$metadata.httpStatusCode)
      expect(statuses.sort()).toEqual([200, ...Array(3).fill(412)])
    }
  })

  describe('S3Store under faults', () => storeContract(async () => (await s3Place(badWeather())).store))

  describe.each([
    ['a bucket with Object Lock', () => s3Place(objectLock)],
    ['a bucket that lists as a directory bucket does', () => s3Place(directoryBucket)],
    ['a directory bucket', namedDirectoryBucket],
  ])('%s', (_, place) => {
    objectContract(async () => (await place()).store)

    it('is landed in, compacted, vacuumed and audited', async () => {
      const lake = await dlqLake({ config: { store: (await place()).config } })
      // Enough for a checkpoint, from which the log is listed.
      for (let commit = 0; commit < 12; commit++) {
        lake.send(lake.good(`${commit}`))
        await lake.catchUp()
      }
      expect((await compact(lake.config(), { apply: true })).tables).toMatchObject([{ removedFiles: 12 }])
      expect((await vacuum(lake.config(), { apply: true, retention: 0 })).tables).toMatchObject([{ removedFiles: 12 }])
      expect(await audit(lake.config())).toMatchObject({ ok: true, datasets: [{ rows: 12 }] })
    })
  })

  it('spares other buckets the checksum', async () => {
    const checksums = []
    const { store } = await s3Place(({ headers }) => void checksums.push(headers['content-md5']))
    await store.put('a', [bytes('a')])
    expect(checksums).toEqual([undefined])
  })

  describe('a conditional put', () => {
    it.each([
      ['a 503', [SLOW_DOWN, SLOW_DOWN]],
      ['a 409', [CONFLICT]],
      ['a lost reply', [{ reply: 'lost' }]],
      ['a try that arrives before the next', [{ reply: 'late' }, { delay: 200 }]],
      ['a try that arrives after the next', [{ reply: 'late', delay: 300 }]],
    ])('knows whether it has won after %s', async (_, faults) => {
      const { store, direct, proxy } = await s3Place()
      for (const [text, wins] of [
        ['first', true],
        ['second', false],
      ]) {
        proxy.plan = inTurn(faults, isCommit)
        expect(await store.putIfAbsent('commit', bytes(text))).toBe(wins)
        await proxy.settle()
        expect([String(await direct.get('commit')), proxy.plan.remaining]).toEqual(['first', []])
      }
    })

    it('rejects while it cannot know', async () => {
      const { store } = await s3Place((request) => (isCommit(request) ? { reply: 'lost' } : undefined))
      await expect(store.putIfAbsent('commit', bytes('a'))).rejects.toThrow(`cannot write ${store.url}/commit`)
    })

    it.each([
      ['ignores', { refuse: { status: 200 } }],
      ['does not support', { refuse: { status: 501, code: 'NotImplemented' } }],
    ])('is never sent to a store that %s the condition', async (words, fault) => {
      const { store, proxy } = await s3Place()
      const sent = []
      proxy.plan = (request) => {
        sent.push(request)
        return request.headers['if-none-match'] && fault
      }
      const put = store.child('table').putIfAbsent('commit', bytes('a'))
      await expect(put).rejects.toThrow(`${words} If-None-Match`)
      await expect(put).rejects.toBeInstanceOf(ConfigError)
      expect(sent.filter(isCommit)).toEqual([])
    })
  })

  it.each(['run', 'check'])('%s refuses a store that ignores the condition before any event comes', async (command) => {
    const { config, direct } = await s3Place(({ headers }) => headers['if-none-match'] && { refuse: { status: 200 } })
    const lake = await createLake({ config: { store: config } })
    const outcome =
      command === 'run' ? await lake.start().done.catch((error) => error.message) : await sluice(lake, command)
    expect([JSON.stringify(outcome), await direct.list('')]).toEqual([
      expect.stringContaining('ignores If-None-Match'),
      [],
    ])
  })

  it.each(['cut', 'stalled'])('reads again when a body is %s', async (reply) => {
    const { store, direct, proxy } = await s3Place(inTurn([{ reply }]), { timeout: 1000 })
    await direct.put('a', [bytes('whole')])
    expect([String(await store.get('a')), proxy.plan.remaining]).toEqual(['whole', []])
  })

  it.each(['cut', 'stalled'])('asks again when the body of a 404 is %s', async (reply) => {
    const { store, proxy } = await s3Place(inTurn([{ reply }]), { timeout: 1000 })
    expect([await store.get('a'), proxy.plan.remaining]).toEqual([null, []])
  })

  it('leaves folder markers out of a listing', async () => {
    const { store, config } = await s3Place()
    await client().putObject({
      Bucket: server.bucket,
      Key: `${config.url.split('/').slice(3).join('/')}/a/`,
      Body: bytes(''),
    })
    await store.put('a/b', [])
    expect(await paths(store.list(''))).toEqual(['a/b'])
  })

  describe('a large upload', () => {
    const large = randomBytes(PART_BYTES + 10)
    const unfinished = async () => (await client().listMultipartUploads({ Bucket: server.bucket })).Uploads ?? []

    it.each([
      ['a part', isPart],
      ['its completion', isCompletion],
    ])('lands though the reply to %s is lost', async (_, matches) => {
      const { store, direct, proxy } = await s3Place(inTurn([{ reply: 'lost' }], matches))
      const upload = await store.upload('a')
      await upload.write([large])
      await upload.finish()
      expect([(await direct.get('a')).equals(large), proxy.plan.remaining]).toEqual([true, []])
    })

    it.each([
      ['a part fails', isPart, { status: 500, code: 'InternalError' }],
      ['its completion fails behind a status of 200', isCompletion, { status: 200, code: 'InternalError' }],
    ])('rejects when %s, and its abort leaves nothing', async (_, matches, refuse) => {
      const { store, direct } = await s3Place((request) => (matches(request) ? { refuse } : undefined))
      const before = await unfinished()
      const upload = await store.upload('a')
      await upload.write([large])
      await expect(upload.finish()).rejects.toThrow('InternalError')
      expect(await unfinished()).toHaveLength(before.length + 1)
      await upload.abort()
      expect([await direct.list(''), await unfinished()]).toEqual([[], before])
    })

    it('shares eight parts in flight with the others, and waits for them', async () => {
      let parts = 0
      const { store } = await s3Place((request) =>
        isPart(request) && ++parts <= 8 ? { reply: 'stalled', delay: 3000 } : undefined,
      )
      const uploads = [await store.upload('a'), await store.child('x').upload('b')]
      for (let count = 0; count < 8; count++) await uploads[count % 2].write([large])
      const ninth = uploads[0].write([large]).then(() => 'sent')
      await vi.waitFor(() => expect(parts).toBe(8), { timeout: 20_000 })
      expect(await Promise.race([ninth, 'waiting'])).toBe('waiting')
      await ninth
      await Promise.all(uploads.map((upload) => upload.abort()))
    })
  })

  describe('names the cause', () => {
    it('of a missing bucket, which is not an empty one', async () => {
      const store = await openStore('s3://no-such-bucket/lake', { endpoint: server.endpoint })
      for (const call of [() => store.get('a'), () => store.list('')]) {
        await expect(call()).rejects.toThrow('the S3 bucket no-such-bucket does not exist')
      }
    })

    it.each(['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'])('of a wrong %s, at once and without it', async (name) => {
      vi.stubEnv(name, 'wrong-value')
      onTestFinished(() => void vi.unstubAllEnvs())
      let requests = 0
      const { store } = await s3Place(() => void requests++)
      const { message } = await store.get('a').catch((error) => error)
      expect(message).toContain('the store refuses the credentials')
      expect([message.includes('wrong-value'), requests]).toEqual([false, 1])
    })

    it('of an endpoint where nothing listens', async () => {
      const [port] = await reservePorts([0])
      const store = await openStore('s3://bucket', { endpoint: `http://127.0.0.1:${port}` })
      await expect(store.get('a')).rejects.toThrow(`cannot read s3://bucket/a: connect ECONNREFUSED 127.0.0.1:${port}`)
    })

    it('of a 404 that is not about the key', async () => {
      const { store } = await s3Place(() => ({ refuse: { status: 404 } }))
      await expect(store.get('a')).rejects.toThrow('HTTP 404')
    })
  })
})
