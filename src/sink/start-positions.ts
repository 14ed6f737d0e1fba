import { within } from '../core/concurrency.ts'
import type { SourcePartition } from '../core/source.ts'
import { FencedError } from '../table/commit.ts'
import {
  addedLaterTest,
  awaitsTakeover,
  type Position,
  partitionKey,
  positionMarks,
  readPositions,
  startAt,
} from '../table/positions.ts'
import type { Table } from '../table/table.ts'
import { takeoverNeeded } from './holds.ts'
import type { SinkOptions } from './options.ts'
import { RowWriter } from './rows/row-writer.ts'

/** A partition whose broker is silent for this long gets its start later, so that it holds up no other. */
const BROKER_WAIT = 5000

/**
 * Gives every partition a start, whoever reads it, so that retention cannot pass one unseen. The starts are committed
 * now, unless that would create a table which has no columns yet. Those are returned, for the table's first commit.
 */
export async function commitStarts(table: Table, options: SinkOptions): Promise<Position[]> {
  const { start, clock } = options
  for (;;) {
    if (awaitsTakeover(table)) throw takeoverNeeded(options.name, table)
    if (!start) return []
    const positions = readPositions(table)
    const begun = new Set(Array.from(positions.values(), ({ topic }) => topic))
    // "Latest" must mean one moment, whoever reads the partitions and however often it restarts.
    const isTimed = ({ topic }: SourcePartition) => start.from !== 'earliest' && !begun.has(topic)
    const tryFor = <T>(answer: Promise<T[]>) => within(BROKER_WAIT, answer.catch(none), none, clock)
    const sources = await (start.from === 'earliest' ? tryFor(start.partitions()) : start.partitions())
    const unread = sources.filter((source) => !positions.has(partitionKey(source)))
    const isAddedLater = addedLaterTest(positions.values())
    const found = unread.map((source) => {
      if (isAddedLater(source)) return [startAt(source, 0)]
      return isTimed(source) ? positionAt(source, start.from) : tryFor(positionAt(source, 'earliest'))
    })
    const starts = (await Promise.all(found)).flat()
    if (starts.length === 0 || (table.version < 0 && start.from === 'earliest')) return starts
    try {
      const rows = await RowWriter.open(table, options.rows, 'start')
      await rows.commit(async () => ({ marks: starts.flatMap((position) => positionMarks(undefined, position)) }))
      return []
    } catch (error) {
      // Members of a group all come here at once.
      if (!(error instanceof FencedError) || readPositions(table).size === positions.size) throw error
    }
  }
}

const none = () => []

async function positionAt(source: SourcePartition, place: 'earliest' | 'latest' | number): Promise<Position[]> {
  if (typeof place === 'number') return [startAt(source, await source.offsetAt(place))]
  return [startAt(source, (await source.range())[place === 'earliest' ? 'start' : 'end'])]
}
