import { change, type Type } from '../change-events.ts'
import type { Dice, Scenario } from './scenario.ts'

// Random changes, and the rows that they must leave. Nothing here knows how Sluice merges.

export type Row = Record<string, unknown>

export interface Sent {
  /** Names the row, or is absent from a truncate. */
  name?: string
  partition: number
  timestamp: number
  key: Row | null
  value: Row | null
  /** The producer's schemas at that time. */
  keyColumns: Record<string, Type>
  columns: Record<string, Type>
}

export interface Stream {
  events: Sent[]
  /** By name. */
  rows: Map<string, Row>
}

export const nameOf = ({ keyColumns }: Scenario, row: Row) => JSON.stringify(keyColumns.map((name) => `${row[name]}`))

const UNAVAILABLE = '__debezium_unavailable_value'
const PLACE = { name: 'shop.Place', fields: { city: 'string?' } }
/** Some begin alike, and one is longer than statistics keep. */
const REGIONS = ['', 'a', 'a1', 'größe 😀', 'x'.repeat(300)]

/** What producers of both kinds have: schemas that change, keys that move, and a clock. */
class Producer {
  readonly events: Sent[] = []
  private now = Date.UTC(2026, 0)
  private moves = 0
  private keyColumns: Record<string, Type>
  private columns: Record<string, Type> = {
    id: 'int32',
    region: 'string',
    tags: 'strings',
    version: 'int64?',
    body: 'string?',
    score: 'int64?',
    spare: 'string?',
    place: PLACE,
  }

  constructor(
    private readonly scenario: Scenario,
    private readonly dice: Dice,
  ) {
    this.keyColumns = Object.fromEntries(scenario.keyColumns.map((name) => [name, this.columns[name]]))
  }

  anyKey(): Row {
    const { keys, keyColumns } = this.scenario
    const at = this.dice.below(keys)
    const region = REGIONS[at % REGIONS.length]
    const id = Math.floor(at / REGIONS.length)
    if (keyColumns.length > 1) return { region, id: [1, 11, 0, -1][id] ?? id * 1000 }
    return keyColumns[0] === 'id' ? { id: at - 1 } : { region: region + (id || '') }
  }

  /** Its body tells it from every other. */
  newRow(key: Row): Row {
    const { below, pick, chance } = this.dice
    const orNull = (value) => (chance(0.2) ? null : value)
    return this.fitted({
      id: below(9),
      region: pick(REGIONS),
      tags: ['p', 'q', `t${this.events.length}`].slice(below(4)),
      version: below(20) - 3,
      body: chance(0.1) ? null : `body ${this.events.length}`,
      score: orNull(below(100) + (this.columns.score === 'double?' ? 0.5 : 0)),
      spare: orNull('spare'),
      extra: orNull(chance(0.5)),
      place: orNull({ city: orNull('Oslo') }),
      ...key,
    })
  }

  /** With the columns that the table has now. */
  fitted(row: Row): Row {
    return Object.fromEntries(Object.keys(this.columns).map((name) => [name, row[name] ?? null]))
  }

  /** Now and then changes a schema, or where keys go. */
  drift(): void {
    const { scenario, dice, columns, keyColumns } = this
    if (!dice.chance(4 / scenario.events)) return
    const { spare, ...rest } = columns
    const kind = dice.pick(['add', 'drop', 'retype', 'rekey', 'move'])
    if (kind === 'add') this.columns = { ...columns, extra: 'boolean?' }
    if (kind === 'drop') this.columns = rest
    // Protobuf allows no such change.
    if (kind === 'retype' && scenario.converter !== 'protobuf') this.columns = { ...columns, score: 'double?' }
    if (kind === 'rekey') this.keyColumns = { ...keyColumns, ...(keyColumns.id && { id: 'int64' }), shard: 'string?' }
    if (kind === 'rekey' || kind === 'move') this.moves++
  }

  /** @param row has the key's fields, unless the event has no key */
  send(row: Row | null, value: Row | null): void {
    const { keyColumns, columns } = this
    const key = row && Object.fromEntries(this.scenario.keyColumns.map((name) => [name, row[name]]))
    this.resend({ name: key ? nameOf(this.scenario, key) : undefined, key, value, keyColumns, columns })
  }

  resend(event: Omit<Sent, 'partition' | 'timestamp'>): void {
    const { partitions, isWild } = this.scenario
    const { below } = this.dice
    const hash = Buffer.from(event.name ?? '').reduce((sum, byte) => sum + byte, this.moves)
    const partition = isWild || !event.key ? below(partitions) : hash % partitions
    this.events.push({ ...event, partition, timestamp: isWild ? this.now + below(8) : ++this.now })
  }
}

export const streamOf = (scenario: Scenario, dice: Dice): Stream =>
  (scenario.changes === 'upsert' ? upserts : database)(scenario, dice)

function upserts(scenario: Scenario, dice: Dice): Stream {
  const producer = new Producer(scenario, dice)
  const { events } = producer
  const rows = new Map<string, Row>()
  while (events.length < scenario.events) {
    producer.drift()
    const key = producer.anyKey()
    const row = dice.chance(0.2) ? null : producer.newRow(key)
    producer.send(key, row)
    const name = nameOf(scenario, key)
    if (!row) rows.delete(name)
    else if (!(scenario.hasOrderBy && Number(rows.get(name)?.version) > Number(row.version))) rows.set(name, row)
  }
  if (!scenario.isWild) return { events, rows }
  const names = [...new Set(events.map(({ name }) => name))]
  const winners = names.map(
    (name) =>
      [
        name,
        newestOf(
          scenario,
          events.filter((each) => each.name === name),
        ),
      ] as const,
  )
  return { events, rows: new Map(winners.filter(([, row]) => row)) }
}

/** The order as the manual gives it, for one key's upserts in the order in which they were sent. */
function newestOf({ hasOrderBy }: Scenario, events: Sent[]): Row | null {
  const byTime = (a: Sent, b: Sent) => a.timestamp - b.timestamp || a.partition - b.partition
  const lastOfEachPartition = (some: Sent[]) => [...new Map(some.map((each) => [each.partition, each])).values()]
  const isLater = (a: Sent, b: Sent) =>
    (a.partition === b.partition ? events.indexOf(a) - events.indexOf(b) : byTime(a, b)) > 0
  const barriers = lastOfEachPartition(events.filter(({ value }) => !hasOrderBy || !value))
  const alive = events.filter((each) => hasOrderBy && each.value && !barriers.some((barrier) => isLater(barrier, each)))
  const highest = Math.max(...alive.map(({ value }) => Number(value.version)))
  const best = alive.filter(({ value }) => value.version === highest)
  return (best.length > 0 ? lastOfEachPartition(best) : barriers).sort(byTime).at(-1).value
}

/** A table behind Debezium. Its rows at the end are the model. */
function database(scenario: Scenario, dice: Dice): Stream {
  const { below, chance } = dice
  const producer = new Producer(scenario, dice)
  const { events } = producer
  const rows = new Map<string, Row>()
  const isPostgres = scenario.connector === 'postgresql'
  let [count, time] = [1, 1000]

  const taken = new Set<number>()
  /** By key, and without one for the whole table, the place of the last change. */
  const locks = new Map<string | undefined, number>()

  /**
   * Postgres sends changes in the order of their commits, so only those that wait for each other's locks have rising places.
   * MySQL's log begins a new file now and then, and has several rows at one place.
   */
  function nextPosition(keys: Row[] = [], isNewTransaction = scenario.hasOrderBy || chance(0.6)) {
    const names = keys.length > 0 ? keys.map((key) => nameOf(scenario, key)) : [undefined]
    count += 1 + below(3)
    time += Number(isNewTransaction)
    const earlier = count - below(60)
    const isFree = !taken.has(earlier) && [...names, undefined].every((name) => earlier > (locks.get(name) ?? 0))
    const place = isPostgres && keys.length > 0 && isFree ? earlier : count
    taken.add(place)
    for (const name of names) locks.set(name, place)
    const file = `mysql-bin.${`${1 + Math.floor(place / 60)}`.padStart(6, '0')}`
    const position = isPostgres
      ? { lsn: 2 ** 33 + place }
      : { file, pos: 4 + Math.floor((place % 60) / 4), row: place % 4 }
    return { ...position, ts_ms: time }
  }

  function write(op: string, row: Row, position: object, unchanged: string[] = []): void {
    rows.set(nameOf(scenario, row), row)
    const markers = unchanged.map((name) => [name, name === 'tags' ? [UNAVAILABLE] : UNAVAILABLE])
    producer.send(row, change(op, { ...row, ...Object.fromEntries(markers) }, position))
  }

  function remove(key: Row, position: object): void {
    rows.delete(nameOf(scenario, key))
    producer.send(key, change('d', null, position, { id: 0, region: '', tags: [], version: 0, ...key }))
    producer.send(key, null)
  }

  /** Postgres leaves out the large values that have not changed. */
  function update(op: string, old: Row, key: Row, position: object): void {
    const unchanged = ['body', 'tags'].filter((name) => isPostgres && old[name] !== null && chance(0.4))
    const kept = Object.fromEntries(unchanged.map((name) => [name, old[name]]))
    write(op, { ...producer.newRow(key), ...kept }, position, unchanged)
  }

  const snapshot = nextPosition()
  for (let left = below(Math.min(scenario.keys, 10)); left > 0; left--) {
    const key = producer.anyKey()
    if (!rows.has(nameOf(scenario, key))) write('r', producer.newRow(key), snapshot)
  }
  while (events.length < scenario.events) {
    producer.drift()
    const [key, otherKey] = [producer.anyKey(), producer.anyKey()]
    const old = rows.get(nameOf(scenario, key))
    if (chance(0.7 / scenario.events)) {
      rows.clear()
      producer.send(null, change('t', null, nextPosition()))
    } else if (chance(1 / scenario.events)) {
      // After a restart, the connector sends again what came after its last stored offset.
      for (const event of events.slice(-1 - below(12))) producer.resend(event)
    } else if (!old) write('c', producer.newRow(key), nextPosition([key]))
    else if (chance(0.15)) remove(key, nextPosition([key]))
    else if (chance(0.08))
      write('r', producer.fitted(old), { ...nextPosition([], true), ...(isPostgres && { lsn: null }) })
    else if (chance(0.3) && !rows.has(nameOf(scenario, otherKey))) {
      const position = nextPosition([key, otherKey])
      remove(key, position)
      update('c', old, otherKey, position)
    } else update('u', old, key, nextPosition([key]))
  }
  return { events, rows }
}
