import { execFile } from 'node:child_process'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, it } from 'vitest'
import { startLocalKafka } from '../../sandbox/kafka-cluster.mjs'
import { folderWith } from '../support/folder-with.ts'
import { describeNeeding } from '../support/needing.ts'
import { pythonPath } from '../support/python.ts'
import { ALL_SERVERS } from '../support/servers.ts'

// Each benchmark checks what it has landed, and fails if that is wrong. No time is judged here, and the peers that take
// minutes to build are left out.

const TIMEOUT = 600_000

/** A script, its arguments, and the start of a row of its report. */
const RUNS = [
  ['table/main.mjs', '--size 0.005 --rows 100 --runs 1', 'marks at 50'],
  ['s3.mjs', '--events 2000 --runs 1', 'S3'],
  ['workers.mjs', '--events 2000 --runs 1', '2 workers'],
  ['flow/fairness.mjs', '--megabytes 2 --partitions 2 --max-age 50', 'beside the backlog, 1 level'],
  ['flow/memory.mjs', '--mebibytes 32 --cases compressible', 'compressible'],
  ['letters.mjs', '--letters 2000', 'replay, all cured'],
  ['audit.mjs', '--rows 16000 --runs 1', '16,000'],
  ['commands.mjs', '--events 1000 --growth 1', 'ingest'],
  ['commands.mjs', '--events 1000 --growth 1 --format JSON --iceberg', 'ingest'],
  [
    'current/main.mjs',
    '--parts race,scale --peers delta-rs --changes 4000 --keys 2000 --batch 1000 --scale-keys 2000 --scale-batch 100 --scale-runs 1',
    'peak MiB in all',
  ],
]

describeNeeding(ALL_SERVERS, 'a short run of each benchmark', () => {
  let kafka: Awaited<ReturnType<typeof startLocalKafka>>
  beforeAll(async () => {
    await pythonPath()
    kafka = await startLocalKafka({ properties: { 'log.retention.ms': -1 } })
  })
  afterAll(() => kafka?.stop())

  async function run(script: string, args: string[], signal: AbortSignal) {
    const env = { ...process.env, SLUICE_BENCH_BROKER: kafka.brokers[0] }
    return (await promisify(execFile)(process.execPath, [join('bench', script), ...args], { env, signal })).stdout
  }

  it.for(RUNS)('%s', { timeout: TIMEOUT }, async ([script, args, row], { signal }) => {
    const report = await run(script, args.split(' '), signal)
    expect(report).toContain(`| ${row} `)
    expect(report).not.toMatch(/NaN|undefined|is not timed/)
  })

  it('main.mjs and chart.mjs', { timeout: TIMEOUT }, async ({ signal }) => {
    const args = '--workloads flat,protobuf-flat,json-flat,file --peers plain,iceberg --events 2000 --runs 1 --json'
    const result = await run('main.mjs', args.split(' '), signal)
    const folder = await folderWith({ 'result.json': result })
    expect(await run('chart.mjs', [join(folder, 'result.json')], signal)).toContain('>Plain Node</text>')
  })
})
