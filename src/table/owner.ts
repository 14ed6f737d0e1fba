import type { Change, MarkChange } from './change.ts'
import type { Snapshot } from './delta/snapshot.ts'
import { INHERITED_ROWS_MARK, isHomeMark, OWNER_MARK } from './marks.ts'

/** The home table in whose name a change brings rows or offsets, if it does. A take-over asks nobody's leave. */
export function writerOf({ home, marks }: Change, tableId: string): string | undefined {
  if (home) return home.id
  return marks.some(({ key }) => isHomeMark(key)) && !isTakeover(marks) ? tableId : undefined
}

/** The mark that records a new owner. A home table that does not exist yet may still get another id. */
export function ownerMark({ owner, version, marks }: Snapshot, change: Change, tableId: string): MarkChange[] {
  const { home } = change
  const next = home ? home.version >= 0 && home.id : owner && isTakeover(change.marks) && tableId
  return next && next !== owner
    ? [{ key: OWNER_MARK + next, expect: marks.get(OWNER_MARK + next), next: version + 1 }]
    : []
}

const isTakeover = (marks: MarkChange[]) => marks.some(({ key }) => key === INHERITED_ROWS_MARK)
