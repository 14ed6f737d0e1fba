// What a worker thread runs: one member, which tells the main thread what it logs and commits.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { pino } from 'pino'
import { ConfigError, NeedsAttentionError, problemOf } from '../../core/errors.ts'
import { runMember } from '../member.ts'
import type { MemberState, Observer } from '../monitor/state.ts'
import type { FromWorker, ToWorker, WorkerData } from './supervisor.ts'

const { config, scope, worker, isObserved, formerId } = workerData as WorkerData
const port = parentPort as MessagePort
const tell = (message: FromWorker) => port.postMessage(message)
const stop = new AbortController()
let look = async (): Promise<MemberState | undefined> => undefined

const log = pino(
  { level: config.log.level, base: null, timestamp: false },
  { write: (line) => tell({ type: 'log', line }) },
)

const observer: Observer = {
  committed: (table, commit) => tell({ type: 'committed', table, commit }),
  rolledBack: (table, code) => tell({ type: 'rolledBack', table, code }),
  merged: (dataset, ms) => tell({ type: 'merged', dataset, ms }),
  started(given) {
    look = given
    tell({ type: 'started' })
  },
}

port.on('message', async ({ type }: ToWorker) => {
  if (type === 'stop') stop.abort()
  else if (type === 'ping') tell({ type: 'pong' })
  else tell({ type: 'state', state: await look() })
})

const kindOf = (error: unknown) => [ConfigError, NeedsAttentionError].find((kind) => error instanceof kind)?.name ?? ''

try {
  await runMember(config, {
    ...scope,
    log,
    signal: stop.signal,
    observer: isObserved ? observer : undefined,
    seat: { number: worker, of: config.workers, formerId, joined: (memberId) => tell({ type: 'joined', memberId }) },
  })
  tell({ type: 'ended' })
} catch (error) {
  tell({ type: 'ended', failure: { ...problemOf(error), name: kindOf(error) } })
}
