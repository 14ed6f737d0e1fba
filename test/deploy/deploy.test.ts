import { spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { beforeAll, describe, expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { endpointsAt } from '../daemon/endpoints.ts'
import { BAD, eventually, recLake } from '../sink/helpers.ts'
import { canHavePromtool, installPromtool } from './promtool.ts'

const read = (file) => readFileSync(file, 'utf8')
const matches = (text, pattern) => [...new Set([...text.matchAll(pattern)].map((match) => match.at(-1)))].sort()

async function scrape() {
  const dataset = { batch: { maxEvents: 2 }, current: { name: 'now', changes: 'upsert' } }
  const lake = await recLake({ dataset, config: { http: { port: 0 } } })
  // Merges have all their metrics only while one is held.
  mkdirSync(lake.path(''))
  writeFileSync(lake.path('now'), '')
  lake.send([...lake.good('a'), BAD].map((value) => ({ key: Buffer.from('a'), value })))
  lake.start()
  await eventually(() => expect(lake.logged('committed')).toHaveLength(1))
  await eventually(() => expect(lake.logged('the merge waits')).not.toEqual([]))
  return (await endpointsAt(lake.logged('listening')[0].port).get('/metrics'))[1]
}

describe.skipIf(!canHavePromtool && process.env.CI !== 'true')('promtool', () => {
  let program: string
  beforeAll(() => {
    program = installPromtool()
  })

  function expectToPass(args, input = '') {
    const { status, stdout, stderr } = spawnSync(program, args, { input, encoding: 'utf8' })
    expect(status, stdout + stderr).toBe(0)
  }

  it('finds the alert rules valid, quiet in health and firing on each fault', () => {
    expectToPass(['check', 'rules', 'deploy/alerts.yml'])
    expectToPass(['test', 'rules', 'test/deploy/alerts.test.yml'])
  })

  it("accepts the daemon's metrics", async () => expectToPass(['check', 'metrics'], await scrape()))
})

it('alerts on metrics that the daemon has, and documents them all', async () => {
  const [metrics, alerts, page] = [await scrape(), read('deploy/alerts.yml'), read('docs/operations.md')]
  expect(matches(metrics, /^(sluice_\w+)/gm)).toEqual(expect.arrayContaining(matches(alerts, /sluice_\w+/g)))
  expect(matches(page, /`(sluice_\w+)`/g)).toEqual(matches(metrics, /^# TYPE (sluice_\w+)/gm))
  expect(matches(page, /`(Sluice[A-Z]\w+)`/g)).toEqual(matches(alerts, /alert: (\w+)/g))
})

it('gives Kubernetes a valid config, whose port and stop agree with the pod', () => {
  const manifest = read('deploy/kubernetes.yml')
  const json = JSON.parse(/sluice\.json: \|(.*?)^---/ms.exec(manifest)[1])
  const config = parseConfig(json, '/etc/sluice', { KAFKA_PASSWORD: 'password', CONSOLE_TOKEN: 'x'.repeat(32) })
  expect(matches(manifest, /port: "?(\d+)/gi)).toEqual([`${config.http.port}`])
  expect(1000 * matches(manifest, /GracePeriodSeconds: (\d+)/g)[0]).toBeGreaterThan(config.shutdownTimeout)
})
