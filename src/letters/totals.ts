import type { Store } from '../store/store.ts'
import { type Position, partitionKey } from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { Catalog } from './catalog.ts'
import type { LetterTotals } from './manifest.ts'

export type { LetterTotals }

/** What has become of the letters that are no longer live, by `<partitionKey>/<epoch>`, at the table's version. */
export async function readLetterTotals(table: Table, letters: Store): Promise<Map<string, LetterTotals>> {
  const { entries, manifestError } = await Catalog.open(table, letters)
  if (manifestError) throw manifestError
  return new Map(
    [...entries.values()].flatMap((entry) =>
      Object.entries(entry.totals).map(([epoch, totals]) => [`${partitionKey(entry)}/${epoch}`, totals] as const),
    ),
  )
}

/** How many of an epoch's letters have not left it. */
export const liveCount = ({ tallies }: Position, { replayed, purged, skipped }: LetterTotals) =>
  tallies.letters - replayed - purged - skipped
