import { describe, expect, it, onTestFinished } from 'vitest'
import { startRegistry } from '../../../sandbox/registry.mjs'
import { eventually, recLake } from '../../sink/helpers.ts'
import { rawWriter, record } from '../avro/helpers.ts'
import { checkReport, stalled } from './helpers.ts'

const CLIENT = { clientId: 'sluice', clientSecret: 's3cr3t' }

/** The registry takes only the newest token of an endpoint, which says that each lasts `seconds`. */
async function lakeWithEndpoint(seconds, oauth = {}) {
  const lake = await recLake({ dataset: { batch: { maxAge: '20ms' } } })
  const endpoint = await startRegistry()
  onTestFinished(endpoint.stop)
  endpoint.intercept(({ headers }) => {
    if (headers.authorization !== `Basic ${btoa('sluice:s3cr3t')}`)
      return { status: 401, body: { error: 'invalid_client' } }
    const token = `t0ken-${endpoint.requests.length}`
    lake.registry.behaviour.auth = { token }
    return { status: 200, body: { access_token: token, expires_in: seconds } }
  })
  lake.json.schemaRegistry.oauth = { tokenUrl: `${endpoint.url}/token`, ...CLIENT, ...oauth }
  return Object.assign(lake, { endpoint })
}

/** Each event has a new schema, so that the registry is asked. */
function sendNew(lake, id) {
  lake.send([rawWriter(lake, { ...record('rec', { id: 'string' }), doc: id })(id)])
}
const landed = (lake, ...ids) => eventually(async () => expect(await lake.ids()).toEqual(ids))

describe('schemaRegistry.oauth', () => {
  it("shares one token among requests, and sends Confluent Cloud's headers", async () => {
    const lake = await lakeWithEndpoint(3600, { extensions: { logicalCluster: 'lsrc-1', identityPoolId: 'pool-2' } })
    const sent = new Set()
    lake.registry.intercept(({ headers }) => {
      sent.add([headers.authorization, headers['target-sr-cluster'], headers['confluent-identity-pool-id']].join())
    })
    for (const id of 'ab') sendNew(lake, id)
    await lake.catchUp()
    expect([await lake.ids(), [...sent]]).toEqual([['a', 'b'], ['Bearer t0ken-1,lsrc-1,pool-2']])
  })

  it('renews a token that has run out, before the registry refuses it', async () => {
    const lake = await lakeWithEndpoint(0.1)
    lake.start()
    let sent = 0
    await eventually(() => {
      sendNew(lake, `${sent++}`)
      expect(lake.endpoint.requests.length).toBeGreaterThan(1)
    })
    await eventually(async () => expect(await lake.ids()).toHaveLength(sent))
  })

  it.each([401, 403])('replaces a token that is revoked early, and refused with %i', async (status) => {
    const lake = await lakeWithEndpoint(3600)
    lake.start()
    sendNew(lake, 'a')
    await landed(lake, 'a')
    lake.registry.intercept(({ headers }) => (headers.authorization === 'Bearer t0ken-1' ? { status } : undefined))
    sendNew(lake, 'b')
    await landed(lake, 'a', 'b')
    expect([lake.endpoint.requests.length, await lake.letters()]).toEqual([2, []])
    expect(JSON.stringify(lake.logs)).not.toMatch(/t0ken|s3cr3t/)
  })

  it('takes up a token file that is rewritten, through a provider', async () => {
    const lake = await recLake({ dataset: { batch: { maxAge: '20ms' } } })
    const module = lake.file(
      'tokens.mjs',
      `import { readFileSync } from 'node:fs'
      export default ({ options }) => () => ({ value: readFileSync(options.file, 'utf8') })`,
    )
    lake.json.schemaRegistry.oauth = { provider: { module, options: { file: lake.file('token', 'old') } } }
    lake.registry.behaviour.auth = { token: 'new' }
    lake.start()
    sendNew(lake, 'a')
    expect(await stalled(lake)).toContain('HTTP 401')
    lake.file('token', 'new')
    await landed(lake, 'a')
  })

  it('has check name the keys of a client that the endpoint refuses', async () => {
    const { status, services } = await checkReport(await lakeWithEndpoint(3600, { clientSecret: 'wr0ng' }))
    expect([status, services[0].problem]).toEqual([1, expect.stringContaining('check schemaRegistry.oauth.clientId')])
    expect(services[0].problem).not.toContain('wr0ng')
  })

  it.each([
    [{ oauth: { tokenUrl: 'http://127.0.0.1:1', clientId: 'a' } }, 'schemaRegistry.oauth.clientSecret: is required'],
    [
      { oauth: { provider: { module: './tokens.mjs' }, scope: 'a' } },
      'schemaRegistry.oauth.scope: cannot be used together',
    ],
    [{ oauth: { provider: { module: './tokens.mjs' } }, token: 'a' }, 'schemaRegistry.oauth: cannot be used together'],
    [{ oauth: { provider: { module: './tokens.mjs' }, extensions: { logicalClutser: 'a' } } }, 'logicalCluster'],
  ])('refuses %j', async (keys, message) => {
    const lake = await recLake()
    Object.assign(lake.json.schemaRegistry, keys)
    expect(lake.config).toThrow(message)
  })
})
