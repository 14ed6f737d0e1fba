import { crc32 } from '@node-rs/crc32'
import type { DatasetConfig } from '../config/load.ts'
import type { LakeTable } from '../lake/lake.ts'
import { taskKey } from '../table/marks.ts'
import type { Table } from '../table/table.ts'
import { KIND_NAMES, KINDS, type KindName } from './kinds.ts'
import type { Task } from './task.ts'

/**
 * The target times of one table's recurring task. Each follows the last by the interval, however long a run takes.
 * They are shifted by a hash of the name, so that many tables are not due at once.
 */
export class Recurrence {
  private readonly shift: number

  constructor(
    table: string,
    readonly kind: KindName,
    readonly every: number,
  ) {
    this.shift = (crc32(`${table}/${kind}`) * 1000) % every
  }

  /** The latest target at or before this time. Those that were missed before it are not made up for. */
  targetAt(time: number): number {
    return time - ((time - this.shift) % this.every)
  }

  targetAfter(time: number): number {
    return this.targetAt(time) + this.every
  }

  /** The run for a target, unless it was done or cancelled, as of the table's last refresh. */
  runAt(table: Table, target: number, now: number): Task | undefined {
    const key = taskKey(this.kind, 'target')
    const done = { key, expect: table.mark(key) }
    const last = done.expect ?? -Infinity
    // Only the next two runs can have been cancelled. A later mark comes from a clock that was ahead, and is set back.
    const isMisdated = last > this.targetAfter(now) + this.every
    if (target <= last && !isMisdated) return undefined
    const marks = { step: [done], last: [{ ...done, next: target }] }
    return { table, kind: this.kind, key: new Date(target), marks, record: async () => {} }
  }
}

export function recurrencesOf(table: string, dataset: DatasetConfig, ofCurrent = false): Recurrence[] {
  return KIND_NAMES.flatMap((kind) => {
    const every = KINDS[kind].every?.(dataset, ofCurrent)
    return every === undefined ? [] : new Recurrence(table, kind, every)
  })
}

export const recurrencesFor = (table: LakeTable) => recurrencesOf(table.name, table.dataset.config, table.isCurrent())
