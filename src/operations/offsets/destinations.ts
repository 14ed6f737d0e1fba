import { ConfigError } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import { isOwnMark } from '../../table/marks.ts'
import { type Position, partitionKey } from '../../table/positions.ts'
import type { MarkChange, Table } from '../../table/table.ts'
import type { Broker } from '../scope.ts'
import { type LogStanding, offsetFor } from '../status/standing.ts'

/** A run of the log's offsets that the table has read. */
export type OffsetsRead = Pick<Position, 'start' | 'next'>

/** Where `offsets set` is to put partitions. */
export interface Destination {
  /** A handover is where another reader stopped. Taking over from there a second time changes nothing. */
  kind: 'handover' | 'offset' | 'place'
  /** Undefined if it says nothing of this partition's topic; `unread` if only of the topic's other partitions. */
  offsetOf(source: SourcePartition, log: LogStanding, read: OffsetsRead[]): Promise<number | 'unread' | undefined>
  /** What must still hold at the commit. */
  expects: MarkChange[]
}

/** `furthest` is as far as any epoch has read, and so where a partition stood before a rewind. */
export type Place = 'earliest' | 'latest' | 'furthest' | { offset: number } | { time: number }

export function toPlace(place: Place): Destination {
  return {
    kind: typeof place === 'object' && 'offset' in place ? 'offset' : 'place',
    expects: [],
    async offsetOf(source, log, read) {
      if (place === 'furthest')
        return read.length > 0 && !log.loss ? Math.max(...read.map(({ next }) => next)) : undefined
      if (typeof place === 'string') return offsetFor(place, source, log)
      if ('time' in place) return offsetFor(place.time, source, log)
      // Retention may have passed the cut. The partition then parks again, and that gap is put on record.
      if (log.loss?.loss.kind === 'diverged' && place.offset === log.loss.loss.at) return place.offset
      if (Number.isInteger(place.offset) && place.offset >= log.start && place.offset <= log.written)
        return place.offset
      throw new ConfigError(
        `--to: ${source.topic}/${source.partition} can be set from offset ${log.start} to ${log.written}, not to ${place.offset}`,
      )
    },
  }
}

export async function fromGroup(group: string, broker: Broker, sources: SourcePartition[]): Promise<Destination> {
  const committed = (await broker.groupOffsets?.(group)) ?? []
  const topics = new Set(committed.map(({ topic }) => topic))
  if (!sources.some(({ topic }) => topics.has(topic))) {
    const has = topics.size > 0 ? `has offsets only for ${[...topics].join(', ')}` : 'has committed no offsets'
    throw new ConfigError(`--from-group: the group ${group} ${has}`)
  }
  const offsets = new Map(committed.map((each) => [partitionKey(each), each.offset]))
  return {
    kind: 'handover',
    expects: [],
    offsetOf: async (source, log) =>
      topics.has(source.topic) ? withinLog('--from-group', offsets.get(partitionKey(source)), source, log) : undefined,
  }
}

/** kafka-delta-ingest keeps a `txn` named `<app>-<partition>`, which holds the last offset written and names no topic. */
export function fromDeltaApp(app: string, table: Table, sources: SourcePartition[], isOwnTable: boolean): Destination {
  const option = '--from-delta-app'
  if (new Set(sources.map(({ topic }) => topic)).size > 1)
    throw new ConfigError(`${option}: such marks do not say which topic they are of; choose one with --topic`)
  const marks = [...table.marks('')].flatMap(([key, last]) => {
    const [, name, partition] = /^(.*)-(\d+)$/s.exec(key) ?? []
    return name === undefined || isOwnMark(key) ? [] : { key, name, partition: Number(partition), last }
  })
  const own = marks.filter(({ name }) => name === app)
  if (own.length === 0) {
    const others = [...new Set(marks.map(({ name }) => name))]
    const known = others.length > 0 ? `; it has those of ${others.join(', ')}` : ''
    throw new ConfigError(`${option}: the table ${table.store.url} has no offsets of the app ${app}${known}`)
  }
  const stray = own.find(({ partition }) => !sources.some((source) => source.partition === partition))
  if (stray)
    throw new ConfigError(`${option}: ${app} has read a partition ${stray.partition}, which ${sources[0].topic} lacks`)
  const offsets = new Map(own.map(({ partition, last }) => [partition, last + 1]))
  return {
    kind: 'handover',
    expects: isOwnTable ? own.map(({ key, last }) => ({ key, expect: last })) : [],
    offsetOf: async (source, log) => withinLog(option, offsets.get(source.partition), source, log),
  }
}

/** An offset that has expired is kept: the partition then parks, and the gap is on record once it is accepted. */
function withinLog(option: string, offset: number | undefined, source: SourcePartition, log: LogStanding) {
  if (offset === undefined || offset <= log.written) return offset ?? 'unread'
  throw new ConfigError(
    `${option}: it stands at offset ${offset} of ${source.topic}/${source.partition}, whose log ends at ${log.written}; ` +
      'it may have read another cluster, or an earlier topic of this name',
  )
}
