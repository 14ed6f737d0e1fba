import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Table } from '../table/table.ts'
import type { AttemptLog, Hold } from './attempts/attempt-log.ts'

export const POSITION_LOST = 'POSITION_LOST'
/** The fault of a log that was seen to be cut below the position. */
export const TRUNCATED = 'truncated'

/** @param error is the failure that led to the hold */
export function logHold(
  log: Log,
  subject: 'partition' | 'dataset',
  attempts: AttemptLog,
  dataset: string,
  error: unknown,
): void {
  const { hold } = attempts
  if (!hold) return
  const last = attempts.attempts(hold.fault).at(-1)
  const { stack } = problemOf(error)
  const fields = { code: hold.code, reason: hold.error, offset: last?.offset, attempts: last?.number, stack }
  if (hold.retryAt === null) log.error({ ...fields, remedy: remedyOf(dataset, hold) }, `the ${subject} is parked`)
  else
    log.warn(
      { ...fields, remedy: hold.remedy, retryAt: hold.retryAt, waiting: true },
      `the ${subject} waits, and will be tried again`,
    )
}

/** The command that frees parked work, once its cause is mended or accepted. Resuming finds no lost position again. */
export const remedyOf = (dataset: string, { code, remedy }: Pick<Hold, 'code' | 'remedy'>) =>
  remedy ?? (code === POSITION_LOST ? undefined : commandLine`resume --dataset ${dataset}`)

export const takeoverNeeded = (dataset: string, table: Table) =>
  new NeedsAttentionError(
    `the table ${table.store.url} has rows but none of Sluice's offsets, so reading could repeat them: say where every ` +
      'partition begins, with --from-group, --from-delta-app or --to. This previews leaving out all that the topics now hold',
    { remedy: commandLine`offsets set --dataset ${dataset} --to latest` },
  )
