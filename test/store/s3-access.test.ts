import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { beforeEach, expect, it, onTestFinished, vi } from 'vitest'
import { type ProxyPlan, startFaultyProxy } from '../../sandbox/faulty-proxy.mjs'
import { openStore } from '../../src/store/open.ts'
import { stubAwsEnvironment } from '../support/aws-environment.ts'
import { tempFolder } from '../table/helpers.ts'

beforeEach(() => stubAwsEnvironment())

const GRANTED = { answer: '<Content/>' }

/** The plan answers each request itself, so the proxy needs no target. */
async function storeAnswering(plan: ProxyPlan, access = {}) {
  const proxy = await startFaultyProxy('', plan)
  onTestFinished(proxy.stop)
  return openStore('s3://bucket', { endpoint: proxy.endpoint, ...access })
}

const keyOf = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1]

/** Returns the file, which does not exist yet, and a function that writes a key into it. */
function keysInFile(variable = 'AWS_SHARED_CREDENTIALS_FILE') {
  const file = join(tempFolder(), 'keys')
  vi.stubEnv('AWS_ACCESS_KEY_ID', undefined)
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', undefined)
  vi.stubEnv(variable, file)
  const write = (key) => writeFileSync(file, `[default]\naws_access_key_id = ${key}\naws_secret_access_key = dummy\n`)
  return { file, write }
}

it.each([
  ['AWS_SHARED_CREDENTIALS_FILE', 400, 'ExpiredToken'],
  ['AWS_SHARED_CREDENTIALS_FILE', 403, 'InvalidAccessKeyId'],
  ['AWS_CONFIG_FILE', 403, 'AccessDenied'],
])('takes up a rewritten %s as soon as the old key meets %i %s', async (variable, status, code) => {
  const { write } = keysInFile(variable)
  let valid = ''
  const store = await storeAnswering((request) => (keyOf(request) === valid ? GRANTED : { refuse: { status, code } }))
  for (valid of ['FIRST', 'SECOND', 'LAST']) {
    write(valid)
    expect(String(await store.get('a'))).toBe(GRANTED.answer)
  }
})

it('takes up a new key while the old one still works, and keeps it while the file is away', async () => {
  const { file, write } = keysInFile()
  const store = await storeAnswering((request) =>
    request.url.includes('denied') ? { refuse: { status: 403 } } : { answer: keyOf(request) },
  )
  const keyInUse = async () => String(await store.get('a'))
  write('OLD')
  expect(await keyInUse()).toBe('OLD')
  write('NEWER')
  await expect.poll(keyInUse, { timeout: 10_000 }).toBe('NEWER')
  rmSync(file)
  // A refusal has the files looked at.
  await expect(store.get('denied')).rejects.toThrow('HTTP 403')
  expect(await keyInUse()).toBe('NEWER')
})

it('says that it has no credentials, and takes them up once they are written', async () => {
  const { write } = keysInFile()
  const store = await storeAnswering(() => GRANTED)
  await expect(store.get('a')).rejects.toThrow('cannot read s3://bucket/a: found no credentials: set AWS_ACCESS_KEY_ID')
  write('LATE')
  expect(String(await store.get('a'))).toBe(GRANTED.answer)
})

it("gives S3's own reason for a denial, and names no S3 right that the credentials have", async () => {
  const message = 'User: arn:aws:iam::1:user/u is not authorized to perform: kms:GenerateDataKey on resource: key/1'
  const store = await storeAnswering(() => ({ refuse: { status: 403, code: 'AccessDenied', message } }))
  const error = await store.put('a', []).catch((thrown) => thrown)
  expect(error).toMatchObject({
    code: 'STORE_FAILED',
    message: expect.stringContaining(`${message} (HTTP 403, AccessDenied)`),
  })
  expect(error.message).not.toMatch(/s3:[A-Z]/)
})

it('keeps the credentials that a refusal echoes out of the error', async () => {
  const secrets = { AWS_ACCESS_KEY_ID: 'KEYID', AWS_SECRET_ACCESS_KEY: 'very-secret', AWS_SESSION_TOKEN: 'long-token' }
  for (const [name, value] of Object.entries(secrets)) vi.stubEnv(name, value)
  const message = `not valid: ${Object.values(secrets).join(' ')}`
  const store = await storeAnswering(() => ({ refuse: { status: 400, code: 'InvalidToken', message } }))
  const shown = inspect(await store.get('a').catch((error) => error), { depth: 9 })
  expect(shown).toContain('not valid: [hidden] [hidden] [hidden]')
  expect(shown).not.toMatch(/KEYID|very-secret|long-token/)
})

it.each([
  [403, 'RequestTimeTooSkewed'],
  [400, 'KMS.ThrottlingException'],
])('tries again after %i %s', async (status, code) => {
  const faults = [{ refuse: { status, code } }]
  const store = await storeAnswering(() => faults.pop() ?? GRANTED)
  expect(String(await store.get('a'))).toBe(GRANTED.answer)
})

it('says what to set when the region is of no use', async () => {
  const store = await storeAnswering(() => GRANTED, { region: 'no such/region' })
  await expect(store.get('a')).rejects.toMatchObject({
    code: 'STORE_FAILED',
    message: expect.stringContaining('set store.region'),
  })
})

it("takes a catalog's keys in place of the usual ones, and new ones once those are refused", async () => {
  const keys = ['EXPIRED', 'RENEWED']
  const credentials = async ({ isRefused }) => {
    if (isRefused) keys.shift()
    return { accessKeyId: keys[0], secretAccessKey: 'dummy', sessionToken: `session of ${keys[0]}` }
  }
  const store = await storeAnswering(
    (request) =>
      keyOf(request) === 'RENEWED'
        ? { answer: request.headers['x-amz-security-token'] }
        : { refuse: { status: 400, code: 'ExpiredToken' } },
    { credentials },
  )
  expect(String(await store.get('a'))).toBe('session of RENEWED')
})
