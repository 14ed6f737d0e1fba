import { writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { beforeAll, expect, it, onTestFinished, vi } from 'vitest'
import { cachedNpmPackage } from '../../../sandbox/cached.mjs'
import { startFaultyProxy } from '../../../sandbox/faulty-proxy.mjs'
import { parseConfig } from '../../../src/config/load.ts'
import { mskToken } from '../../../src/sources/kafka/protocol/msk-token.ts'
import { stubAwsEnvironment } from '../../support/aws-environment.ts'
import { folderWith } from '../../support/folder-with.ts'

const NOW = Date.UTC(2026, 0, 2, 3, 4, 5)
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined }

function partsOf(token: string) {
  const { origin, pathname, searchParams } = new URL(Buffer.from(token, 'base64url').toString())
  return { origin, pathname, ...Object.fromEntries(searchParams) }
}

let reference: { generateAuthTokenFromCredentialsProvider }
beforeAll(async () => {
  reference = createRequire(import.meta.url)(await cachedNpmPackage('aws-msk-iam-sasl-signer-js', '1.0.3'))
})

it.each([
  ['lasting keys', {}],
  ["a role's keys", { sessionToken: 'a+b/c==', expiration: new Date(NOW + 3_600_000) }],
  ['keys that expire soon', { sessionToken: 'session', expiration: new Date(NOW + 120_000) }],
])("makes the token that AWS's own signer makes of %s", async (_, more) => {
  vi.useFakeTimers({ now: NOW, toFake: ['Date'] })
  onTestFinished(() => void vi.useRealTimers())
  const keys = { accessKeyId: 'DUMMY', secretAccessKey: 'dummy/secret', ...more }
  stubAwsEnvironment({
    AWS_ACCESS_KEY_ID: keys.accessKeyId,
    AWS_SECRET_ACCESS_KEY: keys.secretAccessKey,
    AWS_SESSION_TOKEN: keys.sessionToken,
    AWS_CREDENTIAL_EXPIRATION: keys.expiration?.toISOString(),
  })
  const asked = { region: 'eu-west-1', awsCredentialsProvider: async () => keys }
  const wanted = await reference.generateAuthTokenFromCredentialsProvider(asked)
  const { value, expiresAt } = await mskToken('eu-west-1', NOW)
  expect(partsOf(value)).toEqual({ ...partsOf(wanted.token), 'User-Agent': 'kafka-sluice' })
  expect([value, expiresAt]).toEqual([expect.stringMatching(/^[\w-]+$/), wanted.expiryTime])
})

it('says that it has no credentials, and takes up each new file', async () => {
  const file = join(folderWith(), 'keys')
  stubAwsEnvironment({ ...NO_KEYS, AWS_SHARED_CREDENTIALS_FILE: file })
  await expect(mskToken('eu-west-1', NOW)).rejects.toThrow('found no AWS credentials')
  for (const key of ['OLD', 'NEW']) {
    writeFileSync(file, `[default]\naws_access_key_id = ${key}\naws_secret_access_key = dummy\n`)
    expect(partsOf((await mskToken('eu-west-1', NOW)).value)['X-Amz-Credential']).toMatch(`${key}/20260102/`)
  }
})

it('signs nothing with credentials that have expired', async () => {
  stubAwsEnvironment({ AWS_CREDENTIAL_EXPIRATION: new Date(NOW).toISOString() })
  await expect(mskToken('eu-west-1', NOW)).rejects.toThrow('have expired')
})

it("assumes a web identity's role under one session name", async () => {
  const forms = []
  const keys = '<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>'
  const sts = await startFaultyProxy('', (request) => {
    request.on('data', (form) => forms.push(new URLSearchParams(`${form}`).get('RoleSessionName')))
    const result = `<AssumeRoleWithWebIdentityResult><Credentials>${keys}</Credentials></AssumeRoleWithWebIdentityResult>`
    return { answer: `<AssumeRoleWithWebIdentityResponse>${result}</AssumeRoleWithWebIdentityResponse>` }
  })
  onTestFinished(sts.stop)
  stubAwsEnvironment({
    ...NO_KEYS,
    AWS_ENDPOINT_URL: sts.endpoint,
    AWS_ROLE_ARN: 'arn:aws:iam::000000000000:role/dummy',
    AWS_WEB_IDENTITY_TOKEN_FILE: join(folderWith({ token: 'dummy' }), 'token'),
  })
  for (const now of [NOW, NOW + 1000])
    expect(partsOf((await mskToken('eu-west-1', now)).value)['X-Amz-Credential']).toMatch('ROLE/')
  expect(forms).toEqual(['sluice', 'sluice'])
})

it.each([undefined, 'eu-west-1.example.com/', 'Ireland'])('refuses the region %j', (region) => {
  const kafka = { brokers: 'localhost:9098', sasl: { mechanism: 'aws_msk_iam', region } }
  expect(() => parseConfig({ kafka, store: { url: 'lake' }, datasets: [{ name: 'a' }] }, '/')).toThrow(
    'kafka.sasl.region',
  )
})
