import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, problemOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { type OffsetRange, type PositionLoss, PositionLostError, type SourcePartition } from '../core/source.ts'
import { isCurrentTable } from '../table/applied.ts'
import { isInTopic, leaderEpochOf, type Position } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { type AttemptLog, type Hold, OUTAGE } from './attempts.ts'
import type { Cursor } from './cursor.ts'

export const POSITION_LOST = 'POSITION_LOST'
/** The series of a log that was seen to be cut below the position. */
export const TRUNCATED = 'truncated'

/** @param error is the failure that led to the hold */
export function logHold(
  log: Log,
  subject: 'partition' | 'dataset' | 'merge',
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

export function takeoverNeeded(dataset: string, table: Table): NeedsAttentionError {
  if (isCurrentTable(table))
    return new NeedsAttentionError(
      `${table.store.url} is a current table, and takes no events: rename it or the dataset, or add the topic to exclude`,
    )
  return new NeedsAttentionError(
    `the table ${table.store.url} has rows but none of Sluice's offsets, so reading could repeat them: say where every ` +
      'partition begins, with --from-group, --from-delta-app or --to. This previews leaving out all that the topics now hold',
    { remedy: commandLine`offsets set --dataset ${dataset} --to latest` },
  )
}

/**
 * Why reading cannot go on from a position; nothing if it can.
 * @param log ends behind the open transactions, as offsets may have been set to there
 */
export async function findLoss(
  position: Position,
  source: SourcePartition,
  log: OffsetRange,
): Promise<PositionLoss | undefined> {
  const expected = position.next
  if (!isInTopic(position, source)) return { kind: 'recreated', expected }
  const leaderEpoch = leaderEpochOf(position)
  const at = leaderEpoch === undefined ? undefined : await source.divergence?.(expected, leaderEpoch)
  if (at !== undefined && at < log.end) return { kind: 'diverged', expected, at }
  if (expected < log.start) return { kind: 'expired', expected, range: log }
  return expected > log.end ? { kind: 'truncated', expected, range: log, isExact: at === log.end } : undefined
}

/** Where reading goes on once the loss is accepted. */
export const resumePoint = (loss: PositionLoss) =>
  loss.kind === 'truncated' ? loss.range.end : loss.kind === 'diverged' ? loss.at : 'earliest'

/** The loss, with the command that accepts it. */
export function positionLost(dataset: string, { topic, partition }: SourcePartition, loss: PositionLoss) {
  // With --if-lost, whoever pastes it a second time rewinds nothing.
  const remedy = commandLine`offsets set --dataset ${dataset} --topic ${topic} --partition ${partition} --to ${resumePoint(loss)} --if-lost --yes`
  return new PositionLostError(topic, partition, loss, remedy)
}

/** What a partition's hold means at the place that its cursor has reached. */
export class Gate {
  constructor(
    private readonly cursor: Cursor,
    private readonly dataset: string,
    private readonly log: Log,
  ) {}

  /** The offset that the hold lies at, while that is still ahead. */
  get heldAt(): number {
    const { attempts, epoch, next } = this.cursor
    const place = attempts.hold?.cut
    return place?.epoch === epoch && !(Number(place.offset) < next) ? Number(place.offset) : Infinity
  }

  /** An outage holds the partition wherever it is. Another hold does once the events before it have passed. */
  get isShut(): boolean {
    const { attempts, next } = this.cursor
    return attempts.state.kind !== 'running' && (attempts.hold?.fault === OUTAGE || next === this.heldAt)
  }

  /**
   * Finds where an unread partition begins, and throws if the log no longer holds the position of another. Ends a
   * hold that no event is coming to end.
   */
  async check(until: number): Promise<void> {
    const { cursor } = this
    const { source, committed, attempts } = cursor
    const isSameTopic = !committed || isInTopic(committed, source)
    // Reading shows the rest.
    if (isSameTopic && !cursor.isUnread && !attempts.hold && cursor.next < until) return
    const range = await source.range()
    if (cursor.isUnread) cursor.beginAt(range.start)
    const position = cursor.positionAt(cursor)
    // Offsets may have been set to a place behind an open transaction, which is no loss.
    const end = position.next > range.end ? ((await source.writtenEnd?.()) ?? range.end) : range.end
    const loss = await findLoss(position, source, { ...range, end })
    // A log that has grown back may look whole, but holds other events below the position than those that landed.
    if (loss && (!this.truncation || loss.kind !== 'truncated')) throw positionLost(this.dataset, source, loss)
    if (this.truncation) throw this.truncation
    if (attempts.hold?.code === POSITION_LOST || position.next >= Math.min(range.end, until)) await this.release()
  }

  /** The partition has moved on, which ends any hold but one that is still ahead. */
  async release(): Promise<void> {
    const { attempts, next } = this.cursor
    if (!attempts.hold || this.heldAt !== Infinity) return
    await attempts.release()
    this.log.info({ offset: String(next), waiting: false }, 'the partition goes on')
  }

  /** Holds the partition for a failure that no event is to blame for. */
  async shut(thrown: unknown, startedAt: number): Promise<void> {
    const { dataset, truncation } = this
    const { source, attempts, epoch, next } = this.cursor
    const loss = thrown instanceof PositionLostError ? thrown.loss : undefined
    // An outage must not take the place of the only record that the log was cut.
    const error = loss ? positionLost(dataset, source, loss) : (truncation ?? thrown)
    const isCut = loss ? loss.kind === 'truncated' || loss.kind === 'diverged' : !!truncation
    const where = isCut ? { series: TRUNCATED, heldAt: { epoch, offset: String(next) } } : { series: OUTAGE }
    const offset = Number.isNaN(next) ? undefined : next
    await attempts.fail({ ...where, code: problemOf(error).code, error, startedAt, offset })
    logHold(this.log, 'partition', attempts, dataset, error)
  }

  /** What was noted when the log was seen to be cut below this very position. */
  private get truncation(): Error | undefined {
    const { attempts, next } = this.cursor
    if (attempts.hold?.fault !== TRUNCATED || next !== this.heldAt) return undefined
    return new NeedsAttentionError(attempts.hold.error, { code: POSITION_LOST, remedy: attempts.hold.remedy })
  }
}
