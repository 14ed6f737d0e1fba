import { NeedsAttentionError } from '../../core/errors.ts'
import type { Store } from '../../store/store.ts'
import type { DatedSchema } from '../table-format.ts'
import { parseCommit } from './actions.ts'
import { type Checkpoint, type LogListing, listLog, readCommits, versionsFrom } from './log-files.ts'
import type { Snapshot } from './snapshot.ts'

/** A version, and the text of its schema if that is known. */
interface Point {
  version: number
  text?: string
  time?: number
}

/**
 * A month's log has too many commits to read for a few changes. So this halves it at its checkpoints, and reads only the
 * commits between two whose schemas differ. A change that a later one undid may go unseen.
 */
export async function* readSchemas(store: Store, { version, metadata }: Snapshot): AsyncGenerator<DatedSchema> {
  if (!metadata) return
  const newest = { version, text: metadata.schemaString }
  const listing = await listLog(store, 0)
  const checkpoints = listing.checkpoints.filter((each) => each.version > 0 && each.version < version).reverse()
  let oldest = (await changesInCommits(store, listing, { version: -1 }, { version: 0 })).at(0)
  while (!oldest) oldest = checkpoints.length > 0 ? await pointAt(store, checkpoints.shift() as Checkpoint) : newest

  async function* changes(from: Point, to: Point, between: Checkpoint[]): AsyncGenerator<Point> {
    if (from.text === to.text) return
    if (between.length === 0) return yield* (await changesInCommits(store, listing, from, to)).reverse()
    const half = between.length >> 1
    const middle = await pointAt(store, between[half])
    if (!middle) return yield* changes(from, to, between.toSpliced(half, 1))
    yield* changes(middle, to, between.slice(half + 1))
    yield* changes(from, middle, between.slice(0, half))
  }
  const dated = ({ version, time, text }: Point) => ({ version, time, schema: JSON.parse(text as string) })
  for await (const point of changes(oldest, newest, checkpoints)) yield dated(point)
  yield dated(oldest)
}

/** Undefined if the checkpoint is damaged, or has expired meanwhile. */
async function pointAt(store: Store, { version, paths }: Checkpoint): Promise<Point | undefined> {
  const { openCheckpoint } = await import('./checkpoint-reader.ts')
  try {
    for (const path of paths)
      for await (const [action] of (await openCheckpoint(store, path)).read(['metaData']))
        if (action?.metaData) return { version, text: action.metaData.schemaString }
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
  }
  return undefined
}

/** Oldest first. What a commit that is gone has changed is put at the end. */
async function changesInCommits(store: Store, { commits }: LogListing, from: Point, to: Point): Promise<Point[]> {
  const points = [from]
  const note = (point: Point) => point.text && point.text !== points.at(-1)?.text && points.push(point)
  for await (const [version, bytes] of readCommits(store, versionsFrom(from.version + 1, to.version), commits)) {
    if (!bytes?.includes('"metaData"')) continue
    const { info, actions } = await parseCommit(store.url, version, bytes, () => false)
    note({ version, time: info?.timestamp, text: actions.find(({ metaData }) => metaData)?.metaData?.schemaString })
  }
  note(to)
  return points.slice(1)
}
