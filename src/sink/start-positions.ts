import { within } from '../core/concurrency.ts'
import type { SourcePartition } from '../core/source.ts'
import { commitAll, retryFenced } from '../table/commit.ts'
import {
  addedLaterTest,
  awaitsTakeover,
  isInTopic,
  type Position,
  partitionKey,
  positionMarks,
  readPositions,
  startAt,
  startWithin,
  topicIdOf,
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
export function commitStarts(table: Table, options: SinkOptions): Promise<Position[]> {
  // Members of a group all come here at once.
  return retryFenced<Position[]>(table, async () => {
    if (awaitsTakeover(table)) throw takeoverNeeded(options.name, table)
    const starts = await missingStarts(table, options)
    if (starts.length === 0 || (table.version < 0 && options.start?.from === 'earliest')) return starts
    const rows = await (await RowWriter.open(table, options.rows, 'start')).endBatch()
    const positions = { prepare: () => ({ marks: starts.flatMap((start) => positionMarks(undefined, start)) }) }
    return (await commitAll(table, [rows, positions])) === 'landed' ? [] : 'fenced'
  })
}

async function missingStarts(table: Table, { start, clock }: SinkOptions): Promise<Position[]> {
  if (!start) return []
  const tryFor = <T>(answer: Promise<T[]>) => within(BROKER_WAIT, answer.catch(none), none, clock)
  const sources = await (start.from === 'earliest' ? tryFor(start.partitions()) : start.partitions())
  const positions = readPositions(table)
  const begun = new Set(Array.from(positions.values(), ({ topic }) => topic))
  const isAddedLater = addedLaterTest(positions.values())
  const starts = sources.map((source) => {
    if (positions.has(partitionKey(source))) return []
    // What only a recreated topic has is parked with the rest, as it may be another cluster's.
    const earlierId = begun.has(source.topic) && earlierTopicId([...positions.values()], source)
    if (earlierId) return [startAt({ topic: source.topic, partition: source.partition, topicId: earlierId }, 0)]
    if (isAddedLater(source)) return [startAt(source, 0)]
    if (start.from === 'earliest' || begun.has(source.topic)) return tryFor(positionAt(source, 'earliest'))
    // "Latest" must mean one moment for all of a topic's partitions, so none of them may be left for later.
    return positionAt(source, start.from)
  })
  return (await Promise.all(starts)).flat()
}

const none = () => []

/** The id of the topic that the table holds under this one's name, unless it has gone on to this one. */
function earlierTopicId(positions: Position[], source: SourcePartition): string | undefined {
  const own = positions.filter(({ topic }) => topic === source.topic)
  return own.some((position) => isInTopic(position, source)) ? undefined : topicIdOf(own[0])
}

async function positionAt(source: SourcePartition, place: 'earliest' | 'latest' | number): Promise<Position[]> {
  if (place === 'earliest') return [startAt(source, (await source.range()).start)]
  return [await startWithin(source, place === 'latest' ? (await source.range()).end : await source.offsetAt(place))]
}
