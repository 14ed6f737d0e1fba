import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Socket } from 'node:net'
import { join, resolve } from 'node:path'
import avro from 'avsc'
import kafkajs from 'kafkajs'
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest'
import type { LocalKafka } from '../../../sandbox/kafka-cluster.mjs'
import { type LocalRegistry, startRegistry } from '../../../sandbox/registry.mjs'
import { createLogger } from '../../../src/cli/logger.ts'
import { parseConfig } from '../../../src/config/load.ts'
import { systemClock } from '../../../src/core/clock.ts'
import { loadKafkaSecurity } from '../../../src/lake/security.ts'
import { Cluster } from '../../../src/sources/kafka/cluster.ts'
import { Troubles } from '../../../src/sources/kafka/failures.ts'
import { openStore } from '../../../src/store/open.ts'
import { readPositions } from '../../../src/table/positions.ts'
import { Table } from '../../../src/table/table.ts'
import { stubAwsEnvironment } from '../../support/aws-environment.ts'
import { makeCertificates, PASSPHRASE } from '../../support/certificates.ts'
import { folderWith } from '../../support/folder-with.ts'
import { createTopic, describeWithKafka, produce, uniqueName, withAdmin } from '../../support/kafka.ts'
import { eventually, openSource, readUntil } from '../../support/kafka-source.ts'
import {
  limitFetchRate,
  PASSWORD,
  SESSION_LIFE,
  startSecuredKafka,
  startTokenEndpoint,
  tokenFor,
} from '../../support/secured-kafka.ts'

const SCHEMA = { type: 'record', name: 'Note', fields: [{ name: 'text', type: 'string' }] }
const EVENTS = 300
/** Every password here holds "secret", every JWT starts with "eyJ", and every token for MSK with "aHR0". */
const SECRETS = /secret[- ]|eyJ|aHR0|PRIVATE KEY/
const ssl = { ca: 'ca.pem' }
const mutual = { ...ssl, cert: 'client.pem', key: 'locked.key', passphrase: PASSPHRASE }
const user = (username, mechanism = 'PLAIN', password = PASSWORD) => ({ mechanism, username, password })
const provided = (value) => ({ mechanism: 'OAUTHBEARER', provider: { module: 'tokens.mjs', options: { value } } })
const warningsOf = ({ output }) => output.split('\n').filter((line) => /"level":[456]0/.test(line))

describeWithKafka('a secured cluster', () => {
  const pems = makeCertificates()
  const topic = uniqueName()
  let kafka: LocalKafka
  let registry: LocalRegistry

  beforeAll(async () => {
    kafka = await startSecuredKafka(pems)
    const tls = { cert: pems['server.pem'], key: pems['server.key'], ca: pems['ca.pem'], requestCert: true }
    registry = await startRegistry({ tls, auth: { token: 'secret-token' } })
    await createTopic({ topic, brokers: kafka.brokers })
    const prefix = Buffer.from([0, 0, 0, 0, registry.register(`${topic}-value`, SCHEMA)])
    // A reply of these spans many TLS records.
    const value = Buffer.concat([prefix, avro.Type.forSchema(SCHEMA).toBuffer({ text: 'x'.repeat(1000) })])
    await produce(topic, Array(EVENTS).fill({ value }), kafka.brokers)
  })
  afterAll(() => Promise.all([kafka?.stop(), registry?.stop()]))

  function project(listener, security, token = 'secret-token', more = {}) {
    const config = {
      ...more,
      kafka: { brokers: kafka.listeners[listener], groupId: uniqueName('group'), ...security },
      schemaRegistry: { url: registry.url, token, ssl: mutual },
      store: { url: 'lake' },
      retry: { backoff: { type: 'periodic', interval: '50ms' } },
      log: { level: 'trace' },
      datasets: [{ name: 'notes', topics: [topic], failurePolicy: { type: 'retry', attempts: 1 } }],
    }
    const module = 'export default ({ options }) => async () => ({ value: options.value })'
    return { config, folder: folderWith({ ...pems, 'tokens.mjs': module, 'sluice.json': JSON.stringify(config) }) }
  }

  const run = (...settings) => sluice(['run', '--until-caught-up'], ...settings)

  function sluice(args, ...settings) {
    const { folder } = project(...settings)
    const child = spawn(process.execPath, [resolve('dist/cli/main.js'), ...args], { cwd: folder })
    const command = { folder, child, output: '', status: once(child, 'close').then(([status]) => status) }
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (command.output += chunk))
    onTestFinished(() => void child.kill('SIGKILL'))
    return command
  }

  async function expectToLand(listener, security) {
    const command = run(listener, security)
    expect(await command.status, command.output).toBe(0)
    expect(command.output).not.toMatch(SECRETS)
    const store = await openStore(join(command.folder, 'lake/notes'))
    const table = await Table.open(store, { clock: systemClock, log: createLogger('silent') })
    expect([...readPositions(table).values()]).toMatchObject([{ next: EVENTS }])
  }

  async function open(listener, settings, options = {}) {
    const { config, folder } = project(listener, settings)
    const parsed = parseConfig(config, folder).kafka
    const security = await loadKafkaSecurity(parsed, createLogger('silent'))
    return openSource({ brokers: parsed.brokers, security, topics: [topic], ...options })
  }

  function spyOn(object, method) {
    const spy = vi.spyOn(object, method)
    onTestFinished(() => spy.mockRestore())
    return spy
  }

  /** The lines that have been logged once `start` has met a fault several times. */
  async function complaints(member, start = () => member.start()) {
    const reports = spyOn(Troubles.prototype, 'report')
    void start()
    await eventually(() => expect(reports.mock.calls.length).toBeGreaterThan(3))
    expect(member.lines.join()).not.toMatch(SECRETS)
    return member.lines
  }

  it.each([
    ['TLS', 'TLS', { ssl }],
    ['mutual TLS', 'MUTUAL', { ssl: mutual }],
    ['PLAIN', 'SASL', { ssl, sasl: user('alice', 'plain') }],
    ['SCRAM-SHA-256', 'SASL', { ssl, sasl: user('alice', 'SCRAM-SHA-256') }],
    ['SCRAM-SHA-512', 'SASL', { ssl, sasl: user('alice', 'SCRAM-SHA-512') }],
    ["a module's tokens", 'SASL', { ssl, sasl: provided(tokenFor('alice', 3600)) }],
  ])('lands events over %s, and logs no secret', (_, listener, security) => expectToLand(listener, security))

  it('lands events with one token from an endpoint for all connections', async () => {
    const { sasl, forms } = await startTokenEndpoint(pems)
    await expectToLand('SASL', { ssl, sasl })
    expect(forms).toEqual(['grant_type=client_credentials&scope=kafka+read'])
  })

  it('warns once of a wrong password for all workers, logs no secret at trace level, and stops when asked', async () => {
    const command = run('SASL', { ssl, sasl: user('alice', 'PLAIN', 'secret-mistake') }, undefined, { workers: 2 })
    const hasRetried = (worker) => new RegExp(`("worker":${worker}.*kafkajs: SASL PLAIN[^]*?){4}`).test(command.output)
    await eventually(() => expect([1, 2].map(hasRetried)).toEqual([true, true]))
    command.child.kill()
    expect(await command.status).toBe(0)
    expect(warningsOf(command)).toEqual([expect.stringContaining('check kafka.sasl.username and password')])
    expect(command.output).not.toMatch(SECRETS)
  })

  it('lands events with workers, which each read the files and sign in', async () => {
    const command = run('SASL', { ssl, sasl: provided(tokenFor('alice', 3600)) }, undefined, { workers: 2 })
    expect([await command.status, command.output]).toEqual([0, expect.stringContaining(`"rows":${EVENTS}`)])
    expect(command.output).not.toMatch(SECRETS)
  })

  it.each([
    ['mutual TLS', 'MUTUAL', { ssl: mutual }],
    ['SCRAM', 'SASL', { ssl, sasl: user('alice', 'SCRAM-SHA-512') }],
    ['a token', 'SASL', { ssl, sasl: provided(tokenFor('alice', 3600)) }],
  ])('passes sluice check with %s', async (_, listener, security) => {
    const command = sluice(['check'], listener, security)
    expect(await command.status, command.output).toBe(0)
    expect(command.output).not.toMatch(SECRETS)
  })

  it.each([
    ['password', user('alice', 'SCRAM-SHA-256', 'secret-mistake'), undefined, 'check kafka.sasl.username and password'],
    ['token', provided(tokenFor('alice', -30)), undefined, 'it refused the token'],
    ['registry token', user('alice'), 'secret-mistake', 'HTTP 401'],
  ])('fails sluice check with one message for a wrong %s', async (_, sasl, token, message) => {
    const command = sluice(['check'], 'SASL', { ssl, sasl }, token)
    expect([await command.status, command.output.split(message).length - 1], command.output).toEqual([1, 1])
    expect(command.output).not.toMatch(SECRETS)
  })

  it('warns once of a registry that refuses its token, and keeps trying', async () => {
    const before = registry.requests.length
    const command = run('TLS', { ssl }, 'secret-mistake')
    await eventually(() => expect(registry.requests.length).toBeGreaterThan(before + 8))
    command.child.kill()
    await command.status
    expect(warningsOf(command)).toEqual([expect.stringContaining('HTTP 401, access refused')])
    expect(command.output).not.toMatch(SECRETS)
  })

  it('exits with status 2 when the key is not that of the certificate', async () => {
    const command = run('MUTUAL', { ssl: { ...ssl, cert: 'client.pem', key: 'stranger.key' } })
    expect(await command.status).toBe(2)
    expect(command.output).toMatch(/kafka\.ssl\.key: .*stranger\.key is not the key of/)
  })

  it.each([
    ['an unknown CA', 'TLS', { ssl: true }, /not trusted .* kafka\.ssl\.ca/],
    ['TLS on a plain port', 'PLAINTEXT', { ssl }, /a port without TLS/],
    ['no TLS on a TLS port', 'TLS', {}, /(set|need) kafka\.ssl/],
    ['no client certificate', 'MUTUAL', { ssl }, /kafka\.ssl\.cert/],
    [
      'an unknown client certificate',
      'MUTUAL',
      { ssl: { ...ssl, cert: 'stranger.pem', key: 'stranger.key' } },
      /kafka\.ssl\.cert/,
    ],
    ['no sign-in', 'SASL', { ssl }, /need kafka\.sasl/],
    ['a needless sign-in', 'TLS', { ssl, sasl: user('alice') }, /a listener without SASL/],
    ['another mechanism', 'BRIEF', { sasl: user('alice', 'SCRAM-SHA-256') }, /does not offer SCRAM-SHA-256/],
    [
      'a wrong SCRAM password',
      'SASL',
      { ssl, sasl: user('alice', 'SCRAM-SHA-512', 'secret-mistake') },
      /username and password/,
    ],
    ['an expired token', 'SASL', { ssl, sasl: provided(tokenFor('alice', -30)) }, /refused the token \(invalid_token/],
    ['no ACL on the topic', 'SASL', { ssl, sasl: user('bob') }, /look up topic .* to Read the topic/],
  ])('explains %s once, and keeps trying', async (_, listener, security, message) => {
    const member = await open(listener, security)
    const retry = () => eventually(() => member.source.partitions()).catch(() => {})
    const lines = await complaints(member, security.sasl?.username === 'bob' ? retry : undefined)
    expect(lines).toEqual([expect.stringMatching(message)])
  })

  it('explains a wrong client secret once', async () => {
    const { sasl } = await startTokenEndpoint(pems)
    const member = await open('SASL', { ssl, sasl: { ...sasl, clientSecret: 'secret-mistake' } })
    expect(await complaints(member)).toEqual([expect.stringMatching(/HTTP 401, invalid_client; check kafka\.sasl/)])
  })

  it('explains each missing ACL once, and reads as soon as it is granted', async () => {
    const { AclResourceTypes: types, AclOperationTypes: operations, AclPermissionTypes, ResourcePatternTypes } = kafkajs
    const bob = { principal: 'User:bob', host: '*', permissionType: AclPermissionTypes.ALLOW }
    const allow = (resourceType, resourceName, operation) => {
      const acl = { ...bob, resourceType, resourceName, operation, resourcePatternType: ResourcePatternTypes.LITERAL }
      return withAdmin((admin) => admin.createAcls({ acl: [acl] }), kafka.brokers)
    }
    const guarded = await createTopic({ brokers: kafka.brokers, partitions: 3 })
    await produce(
      guarded,
      [0, 1, 2].map((partition) => ({ partition, value: 'one' })),
      kafka.brokers,
    )
    const member = await open('SASL', { ssl, sasl: user('bob') }, { topics: [guarded], groupId: 'guarded' })
    await expect(member.source.partitions()).rejects.toThrow(/to Read the topic/)
    await allow(types.TOPIC, guarded, operations.DESCRIBE)
    const partitions = await eventually(() => member.source.partitions())
    const reading = Promise.all(partitions.map((partition) => readUntil(partition.read(0), 1)))
    const starting = member.start()
    await eventually(() => expect(member.lines.join()).toMatch(/to Read the group/))
    await allow(types.TOPIC, guarded, operations.READ)
    await allow(types.GROUP, 'guarded', operations.READ)
    await starting
    expect((await reading).flat()).toHaveLength(3)
    expect(member.lines.filter((line) => line.startsWith('cannot'))).toEqual([
      expect.stringMatching(/^cannot look up topic/),
      expect.stringMatching(/^cannot read topic .* to Read the topic/),
      expect.stringMatching(/^cannot take part in group guarded/),
    ])
  })

  async function expectToKeepConnections(member, ms) {
    const [partition] = await member.source.partitions()
    const connects = spyOn(Socket.prototype, 'connect')
    for (const end = Date.now() + ms; Date.now() < end; ) await Promise.all([partition.range(), partition.range()])
    expect(connects).not.toHaveBeenCalled()
    expect(member.lines).toEqual([])
  }

  it('signs in again on the same connection when the broker limits sessions', async () => {
    await expectToKeepConnections(await open('BRIEF', { sasl: user('alice') }), 2.2 * SESSION_LIFE)
  })

  it('signs in again with a new token before the old one expires', async () => {
    const { sasl, forms } = await startTokenEndpoint(pems, 3)
    await expectToKeepConnections(await open('SASL', { ssl, sasl }), 3500)
    expect(forms.length).toBeOneOf([2, 3])
  })

  const msk = (region = 'eu-west-1') => ({ ssl, sasl: { mechanism: 'AWS_MSK_IAM', region } })

  it('lands events with MSK IAM, and logs no secret', async () => {
    stubAwsEnvironment({ AWS_ACCESS_KEY_ID: 'alice', AWS_SECRET_ACCESS_KEY: 'secret-key' })
    await expectToLand('MSK', msk())
  })

  it('explains once that MSK refuses the token', async () => {
    stubAwsEnvironment()
    expect(await complaints(await open('MSK', msk('us-east-1')))).toEqual([
      expect.stringMatching(/check kafka\.sasl\.region/),
    ])
  })

  it("signs in to MSK again before a role's credentials expire", async () => {
    const folder = folderWith({
      'role.cjs': `const keys = { Version: 1, AccessKeyId: 'alice', SecretAccessKey: 'dummy', Expiration: new Date(Date.now() + 6000) }
console.log(JSON.stringify(keys))`,
    })
    const config = `[default]\ncredential_process = ${process.execPath} ${join(folder, 'role.cjs')}\n`
    stubAwsEnvironment({ AWS_ACCESS_KEY_ID: undefined, AWS_CONFIG_FILE: join(folderWith({ config }), 'config') })
    await expectToKeepConnections(await open('MSK', msk()), 6500)
  })

  it('waits as long as a quota asks, and misses nothing', async () => {
    await limitFetchRate(kafka.brokers[0], 'slow', 400_000)
    const member = await open('SASL', { ssl, sasl: user('slow') })
    const [partition] = await member.source.partitions()
    const pauses = spyOn(Cluster.prototype, 'pause')
    const throttles = () => pauses.mock.calls.filter(([ms]) => ms % 50 !== 0)
    // Retries wait multiples of 50 ms; any other pause is the broker's.
    await eventually(async () => {
      const reader = partition.read(0)
      const events = await readUntil(reader, EVENTS).finally(() => reader.close())
      expect.soft(events.map(({ offset }) => Number(offset))).toEqual([...Array(EVENTS).keys()])
      expect(throttles()).not.toEqual([])
    })
    expect(member.lines).toEqual([])
  })
})
