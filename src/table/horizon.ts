import { HORIZON_MARK } from './marks.ts'
import type { Table } from './table.ts'

/** From then on, no commit can land a file that is stamped at or below `stamp`. */
export async function raiseHorizon(table: Table, stamp: number): Promise<void> {
  for (let expect = table.mark(HORIZON_MARK); (expect ?? -Infinity) < stamp; expect = table.mark(HORIZON_MARK)) {
    await table.commit({ operation: 'RAISE HORIZON', marks: [{ key: HORIZON_MARK, expect, next: stamp }] })
  }
}

/**
 * When a stamped file was written. A clock that was ahead leaves stamps in the future, and through the horizon so are
 * those of later files.
 */
export const writtenAt = (stamp: number, modifiedAt: number, now: number) =>
  stamp <= now ? stamp : Math.min(modifiedAt, now)
