import { randomBytes } from 'node:crypto'
import { S3 } from '@aws-sdk/client-s3'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { ConfigError } from '../../src/core/errors.ts'
import { PART_BYTES } from '../../src/store/multipart.ts'
import { sluice } from '../operations/helpers.ts'
import { inTurn } from '../support/clouds.ts'
import { createLake } from '../support/lake.ts'
import { describeWithS3, s3, s3Place, server } from '../support/s3.ts'
import { bucketContract, expectUpkeep, isCommit } from './bucket-contract.ts'
import { bytes, objectContract, paths } from './contract.ts'
import { directoryBucket, namedDirectoryBucket, objectLock } from './strict-buckets.ts'

const client = () => new S3({ endpoint: server.endpoint, forcePathStyle: true })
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
    const sdk = client()
    for (let round = 0; round < 2; round++) {
      const put = { Bucket: server.bucket, Key: `race/${round}`, IfNoneMatch: '*' }
      const racers = await Promise.allSettled([...'abcd'].map((Body) => sdk.putObject({ ...put, Body })))
      const statuses = racers.map(({ value, reason }) => (value ?? reason).$metadata.httpStatusCode)
      expect(statuses.sort()).toEqual([200, ...Array(3).fill(412)])
    }
  })

  bucketContract(s3, {
    condition: 'If-None-Match',
    created: 200,
    isConditional: ({ headers }) => headers['if-none-match'],
    isPart,
    isCompletion,
  })

  describe.each([
    ['a bucket with Object Lock', () => s3Place(objectLock)],
    ['a bucket that lists as a directory bucket does', () => s3Place(directoryBucket)],
    ['a directory bucket', namedDirectoryBucket],
  ])('%s', (_, place) => {
    objectContract(async () => (await place()).store)

    it('is landed in, compacted, vacuumed and audited', async () => expectUpkeep((await place()).config))
  })

  it('spares other buckets the checksum', async () => {
    const checksums = []
    const { store } = await s3Place(({ headers }) => void checksums.push(headers['content-md5']))
    await store.put('a', [bytes('a')])
    expect(checksums).toEqual([undefined])
  })

  describe('a conditional put', () => {
    it('is repeated after a 409', async () => {
      const { store } = await s3Place(
        inTurn([{ refuse: { status: 409, code: 'ConditionalRequestConflict' } }], isCommit),
      )
      expect([await store.putIfAbsent('commit', bytes('a')), String(await store.get('commit'))]).toEqual([true, 'a'])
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
    it.each(['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'])('of a wrong %s, at once and without it', async (name) => {
      vi.stubEnv(name, 'wrong-value')
      onTestFinished(() => void vi.unstubAllEnvs())
      let requests = 0
      const { store } = await s3Place(() => void requests++)
      const { message } = await store.get('a').catch((error) => error)
      expect(message).toContain('the store refuses the credentials')
      expect([message.includes('wrong-value'), requests]).toEqual([false, 1])
    })
  })
})
