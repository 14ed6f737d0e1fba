import { HOUR, isAhead, roughly } from '../../core/clock.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { CLOCK_FOLDER } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'

/**
 * Throws if the store's clock or the catalog's is well behind `now`, by which rows would expire long before their time. A
 * little drift must not stop expiry, so rows may go as early as they may go late.
 * @param table refreshed since `now`
 */
export async function checkClock({ state, format }: Table, now: number, expireAfter: number): Promise<void> {
  await state.put(`${CLOCK_FOLDER}/now`, [])
  const [note] = await state.list(CLOCK_FOLDER)
  const earliest = now - Math.min(expireAfter / 10, HOUR)
  for (const [whose, time] of Object.entries({ store: note?.modifiedAt, catalog: format.catalogTime }))
    if (time !== undefined && isAhead(earliest, time))
      throw new NeedsAttentionError(
        `this machine's clock is ${roughly(now - time)} ahead of the ${whose}'s, so nothing expires: correct the one that is wrong`,
      )
}
