import { execFile } from 'node:child_process'
import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import { inProject, interrupted, sluice } from '../bench/tools.mjs'
import { between, pick } from '../bench/workloads/values.mjs'

const PATIENCE = 300_000
const KILLED_SHARE = 0.25

export const REPLAY = ['dlq', 'replay', '--cause', 'MISSING_SCHEMA', '--yes']
export const MEND = ['dlq', 'replay', '--transform', inProject('soak/mend.mjs'), '--yes']
export const PURGE = ['dlq', 'purge', '--contains', 'purged', '--yes']

/** A command may fail (1) under faults. Only a replay may say that the data needs attention (3). */
export const RACERS = {
  replay: { statuses: [0, 1, 3], variants: [REPLAY, MEND] },
  purge: { statuses: [0, 1], variants: [PURGE] },
  merge: { statuses: [0, 1], variants: [['merge', '--yes']] },
  compact: { statuses: [0, 1], variants: [['compact', '--yes']] },
  vacuum: { statuses: [0, 1], variants: [['vacuum', '--retention', '0s', '--log-retention', '0s', '--yes']] },
}

/** Runs `sluice`, and resolves to its output. An exit status that is not among `statuses` is a problem. */
export function command(stage, args, { deployment = stage.main, statuses = [0], killAfter } = {}) {
  const [node, ...rest] = sluice(...args, '-c', deployment.config)
  const options = { timeout: killAfter ?? PATIENCE, killSignal: 'SIGKILL', signal: interrupted, maxBuffer: 2 ** 29 }
  const started = new Date()
  return new Promise((resolve) => {
    execFile(node, rest, options, (error, output, errors) => {
      const status = error?.signal ?? error?.code ?? 0
      const entry = {
        started,
        ended: new Date(),
        deployment: deployment.name,
        args,
        status,
        output: output.slice(-4000),
        errors: errors.slice(-2000),
      }
      appendFileSync(join(stage.dir, 'commands.log'), `${JSON.stringify(entry)}\n`)
      if (!statuses.includes(status) && !(killAfter && status === 'SIGKILL') && !interrupted.aborted)
        stage.problem(`sluice ${args.join(' ')} ended with ${status}:\n${entry.output}${entry.errors}`)
      resolve({ status, output, errors })
    })
  })
}

/** Whether `wait` says that all has landed and is merged. A current table is stale while its dataset has letters. */
export const hasArrived = ({ status, errors }) => status === 0 || (status === 3 && errors.includes('is merged, but'))

const killTime = (random) => (random() < KILLED_SHARE ? between(random, 1000, 12_000) : undefined)

/** Runs a command beside the daemons, and at times kills it on the way. */
export async function race(stage, name, random) {
  const { statuses, variants } = RACERS[name]
  await command(stage, pick(random, variants), { statuses, killAfter: killTime(random) })
}

/** Reads the last seconds of a topic again. */
export async function reload(stage, random) {
  const [to, from] = [0, between(random, 2000, 30_000)].map((ago) => new Date(Date.now() - ago).toISOString())
  const dataset = pick(random, ['orders', 'users'])
  const args = ['reload', '--dataset', dataset, '--from', from, '--to', to, '--yes']
  const { status, errors } = await command(stage, args, { statuses: [0, 1, 3], killAfter: killTime(random) })
  // It needs attention (3) where a log has been cut, a policy's fault outlasts its attempts, or a replay has mended events.
  if (status === 3 && dataset !== 'users' && !/the reload has (stopped: .* injected into|left \d+ row)/.test(errors))
    stage.problem(`sluice ${args.join(' ')} ended with 3:\n${errors.slice(-2000)}`)
  return status === 0
}

/** Erases a user who has no more events coming. Resolves to whether that is done. */
export async function erase(stage, random) {
  const { erasures, events, main } = stage
  const key = events.formerUser(random)
  const onUsers = (args, more) => command(stage, [...args, '--dataset', 'users'], { statuses: [0, 1, 3], ...more })
  // It does not reach the events that are still unread.
  if (!key || !hasArrived(await onUsers(['wait', '--through', 'now', '--timeout', '20s']))) return false
  erasures.set(key, erasures.get(key) ?? false)
  const field = main.datasets.at(-1).format === 'iceberg' ? '_kafka_key' : '_key'
  const { status } = await onUsers(['erase', '--where', `${field}=${key}`, '--yes'], { killAfter: killTime(random) })
  if (status === 0) erasures.set(key, true)
  return status === 0
}

/** Does what `status` says about the partitions whose log was cut. Resolves to whether there were any. */
export async function acceptCuts(stage) {
  const statuses = [0, 1, 3]
  const { output } = await command(stage, ['status', '--dataset', 'users', '--json'], { statuses })
  const partitions = JSON.parse(output || '{}').datasets?.[0].partitions ?? []
  const remedies = partitions.flatMap(({ hold }) => /^sluice (offsets set .* --yes)/.exec(hold?.remedy)?.[1] ?? [])
  // The log may have changed again since, which makes the offset a wrong argument (2).
  const accept = (remedy) => command(stage, remedy.split(' '), { statuses: [0, 1, 2] })
  for (const remedy of remedies) await stage.upheavals.during(() => accept(remedy))
  return remedies.length > 0
}
