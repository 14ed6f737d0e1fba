import { expect, inject, it, vi } from 'vitest'
import { LOCAL_S3_ENVIRONMENT } from '../../../sandbox/local-s3.mjs'
import { check, parseConfig } from '../../../src/index.ts'
import { record } from '../../formats/avro/helpers.ts'
import { stubAwsEnvironment } from '../../support/aws-environment.ts'
import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { describeWithS3, s3Place } from '../../support/s3.ts'
import { sigV4Of, startGateway } from './gateway.ts'
import { auditOf, lakeOf } from './helpers.ts'

const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = LOCAL_S3_ENVIRONMENT
const refusal = (status, message = 'refused') => [status, { error: { message, type: 'Refused', code: status } }]
const catalogProblem = async (lake) => (await check(lake.config())).services.at(-1).problem
const isCommit = ({ method, url }) => method === 'POST' && /\/tables\/[^/]+$/.test(url.pathname)

it.each([
  [{}, {}, 'catalog: is required where a format is "iceberg"'],
  [{ catalog: { url: 'http://127.0.0.1:1', namespace: 'a' } }, { addedPrefix: '_' }, 'would add a column _partition'],
  [{ catalog: { url: 'http://127.0.0.1:1', namespace: 'a/b' } }, {}, 'catalog.namespace: must be'],
  [
    { catalog: { url: 'http://127.0.0.1:1', namespace: 'a' } },
    { tableProperties: { 'format-version': 3 } },
    'cannot honour',
  ],
])('refuses the config %j with the dataset %j', (config, dataset, message) => {
  const datasets = [{ name: 'events', format: 'iceberg', ...dataset }]
  expect(() => parseConfig({ store: { url: 'lake' }, datasets, ...config }, '.')).toThrow(message)
})

describeWithCatalog('a managed catalog', () => {
  it('is reached under its prefix, page by page, with signed requests', async () => {
    stubAwsEnvironment()
    const sigv4 = { service: 'glue', region: 'eu-west-1' }
    const gateway = await startGateway((request) =>
      request.headers.authorization === sigV4Of(request, { ...sigv4, accessKeyId, secretAccessKey })
        ? undefined
        : refusal(403),
    )
    const lake = await createIcebergLake({
      dataset: { name: '{record}' },
      catalog: { url: gateway.url, warehouse: 'arn:one/two', sigv4 },
    })
    lake.send(['A', 'B', 'C'].map((name) => lake.writer(record(name, { n: 'int' }), name)({ n: 1 })))
    await lake.catchUp()
    expect(await auditOf(lake)).toMatchObject({ ok: true, rows: 3 })
    expect(gateway.requests[0].url.searchParams.get('warehouse')).toBe('arn:one/two')
    expect(gateway.requests.map(({ url }) => url.search)).toContain('?pageToken=page%203')
  })

  it('gets a new token when it refuses the last, and no message repeats one', async () => {
    let issued = 0
    let valid = ''
    const gateway = await startGateway(({ url, headers, body }) => {
      if (url.pathname === '/token' && body.includes('scope=catalog')) {
        valid = `token-${++issued}`
        return [200, { access_token: valid, expires_in: 3600 }]
      }
      if (headers.authorization !== `Bearer ${valid}` || headers.realm !== 'one')
        return refusal(401, `not ${headers.authorization}`)
      if (issued === 1 && body.includes('add-snapshot')) valid = 'revoked'
    })
    const oauth = { tokenUrl: `${gateway.url}/token`, clientId: 'id', clientSecret: 'dummy', scope: 'catalog' }
    const lake = await lakeOf(2, { catalog: { url: gateway.url, oauth, headers: { realm: 'one' } } })
    expect([await lake.ids(), issued]).toEqual([[0, 1], 2])

    Object.assign(lake.json.catalog, { oauth: undefined, token: valid })
    expect(await catalogProblem(lake)).toBeUndefined()
    lake.json.catalog.token = 'wrong-secret'
    expect(await catalogProblem(lake)).toMatch(/: HTTP 401; check catalog\.token, catalog\.oauth or catalog\.sigv4$/)
  })

  it.each([refusal(503), [404, 'no route']])('is an outage while it answers %i', async (...answer) => {
    const gateway = await startGateway()
    const lake = await lakeOf(1, { catalog: { url: gateway.url } })
    gateway.intercept = () => answer
    const landing = lake.land()
    await vi.waitUntil(() => lake.logs.some(({ code }) => code === 'STORE_FAILED'), { timeout: 20_000 })
    expect(await catalogProblem(lake)).toContain(`HTTP ${answer[0]}`)
    gateway.intercept = () => undefined
    await landing
    expect(await lake.ids()).toEqual([0, 1])
  })

  it('is refused if it lets several racing commits win, before a row is written', async () => {
    const gateway = await startGateway(async (request) => {
      if (isCommit(request)) request.body = JSON.stringify({ ...JSON.parse(request.body), requirements: [] })
    })
    const lake = await lakeOf(0, { catalog: { url: gateway.url } })
    expect(await catalogProblem(lake)).toMatch(/let \d racing commits win/)
    await expect(lake.land()).rejects.toThrow('racing commits win')
    expect(await lake.metadata()).toBeUndefined()
  })

  it('is noted as unproven if Sluice may create no table in it', async () => {
    const gateway = await startGateway(({ body }) => (body.includes('sluice_probe') ? refusal(403) : undefined))
    const lake = await lakeOf(1, { catalog: { url: gateway.url } })
    expect(await check(lake.config())).toMatchObject({
      ok: true,
      datasets: [{ notes: [expect.stringContaining('it is not known whether')] }],
    })
  })

  describeWithS3('with tables in a bucket', () => {
    it('gives the credentials, which are renewed before they expire and after they are refused', async () => {
      const seen = []
      let refused: string | undefined
      const { proxy, config } = await s3Place(({ headers }) => {
        const key = /Credential=([^/]+)/.exec(headers.authorization)[1]
        seen.push(key)
        return key === refused ? { refuse: { status: 400, code: 'ExpiredToken' } } : undefined
      })
      stubAwsEnvironment({ AWS_ACCESS_KEY_ID: 'own', AWS_SECRET_ACCESS_KEY: 'dummy' })
      let vended = { key: accessKeyId, life: 1500 }
      let asked = 0
      const gateway = await startGateway(({ headers }) => {
        if (headers['x-iceberg-access-delegation'] !== 'vended-credentials') return undefined
        const credentials = {
          's3.access-key-id': vended.key,
          's3.secret-access-key': secretAccessKey,
          's3.session-token-expires-at-ms': `${Date.now() + vended.life}`,
        }
        const more = {
          config: { 's3.endpoint': proxy.endpoint },
          'storage-credentials': [{ prefix: 's3', config: credentials }],
        }
        asked++
        return (json) => `${json.slice(0, -1)},${JSON.stringify(more).slice(1)}`
      })
      const lake = await lakeOf(0, {
        catalog: { url: gateway.url },
        config: { store: { url: 'lake', endpoint: proxy.endpoint } },
      })
      const body = JSON.stringify({ namespace: [lake.namespace], properties: { location: config.url } })
      await fetch(`${inject('catalog').url}/v1/namespaces`, { method: 'POST', body })
      await lake.land(2)
      expect(await auditOf(lake)).toMatchObject({ ok: true, rows: 2 })

      const { store, files } = await lake.table()
      const [path] = files.keys()
      const before = asked
      vended = { key: 'revoked', life: 3_600_000 }
      refused = 'revoked'
      await vi.waitUntil(
        () =>
          store.get(path).then(
            () => false,
            () => true,
          ),
        { timeout: 20_000 },
      )
      expect(asked).toBeGreaterThan(before)
      vended = { key: accessKeyId, life: 3_600_000 }
      await vi.waitUntil(() => store.get(path).catch(() => false), { timeout: 20_000 })
      expect(new Set(seen)).toEqual(new Set([accessKeyId, 'revoked']))
    })
  })
})
