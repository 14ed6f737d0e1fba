import { commandLine } from '../core/command-line.ts'
import type { Log } from '../core/log.ts'
import type { PositionLoss, SourcePartition } from '../core/source.ts'
import type { AttemptLog } from '../retry/attempt-log.ts'
import type { Table } from '../table/table.ts'
import type { SinkOptions } from './options.ts'

export const POSITION_LOST = 'POSITION_LOST'
/** The fault of a log that was seen to end before the position. */
export const TRUNCATED = 'truncated'

const SLOW_COMMIT = 20_000

export function logHold(log: Log, subject: 'partition' | 'dataset', attempts: AttemptLog, dataset: string): void {
  const { hold } = attempts
  if (!hold) return
  const last = attempts.attempts(hold.fault).at(-1)
  const fields = { code: hold.code, reason: hold.error, offset: last?.offset, attempts: last?.number }
  if (hold.retryAt === null)
    log.error({ ...fields, remedy: remedyOf(dataset, hold.code, hold.error) }, `the ${subject} is parked`)
  else log.warn({ ...fields, retryAt: hold.retryAt, waiting: true }, `the ${subject} waits, and will be tried again`)
}

/** The command that frees parked work, once its cause is mended or accepted. */
export function remedyOf(dataset: string, code: string, reason: string): string {
  // Under other codes the reason may be in a plugin's words.
  const isOwn = code === POSITION_LOST || code === 'NEEDS_ATTENTION'
  return (isOwn && /: (sluice offsets set .*)$/.exec(reason)?.[1]) || commandLine`resume --dataset ${dataset}`
}

/** What hangs never fails, and would otherwise leave no trace. Returns the function that ends the watch. */
export function logSlowCommit({ clock, log }: SinkOptions, since: number, awaited: () => string): () => void {
  let cancel = clock.after(SLOW_COMMIT, function remind() {
    log.warn({ seconds: Math.round((clock.now() - since) / 1000), waiting: true }, `the commit waits for ${awaited()}`)
    cancel = clock.after(SLOW_COMMIT, remind)
  })
  return () => cancel()
}

export function lostPositionRemedy(dataset: string, { topic, partition }: SourcePartition, loss: PositionLoss): string {
  const to = loss.kind === 'truncated' ? loss.range.end : 'earliest'
  // With --if-lost, whoever pastes it a second time rewinds nothing.
  const command = commandLine`offsets set --dataset ${dataset} --topic ${topic} --partition ${partition} --to ${to} --if-lost --yes`
  return `to accept that and go on: ${command}`
}

export const takeoverRemedy = (dataset: string, table: Table) =>
  `the table ${table.store.url} has rows but none of Sluice's offsets, so reading could repeat them: say where every ` +
  'partition begins, with --from-group, --from-delta-app or --to. To preview leaving out all that the topics now hold: ' +
  commandLine`offsets set --dataset ${dataset} --to latest`
