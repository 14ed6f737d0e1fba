import { isDeepStrictEqual } from 'node:util'

// Events, rows and letters all have `topic`, `partition`, `offset`, `timestamp` and `key`, and either `fields` or a
// `value` in base64. A row also has its `table`, and an event its `record`.

/** After an unclean election, two events may have had one offset. */
const placeOf = ({ topic, partition, offset, timestamp }) => `${topic}/${partition}/${offset} of ${timestamp}`

const kindOf = ({ key }) => key.split(' ')[0]

/** It needs no replay to become a row. */
export const isPlain = (event) => ['good', 'tombstone', 'user'].includes(kindOf(event))

/** What must be stored for an event, if anything. */
function fateOf(event, dataset) {
  const { key, fields, value, record } = event
  if (['purged', 'dropped'].includes(kindOf(event))) return undefined
  if (value) return { key, value }
  if (!record && dataset.tombstones === 'skip') return undefined
  return { key, fields, table: dataset.name.replace('{record}', record) }
}

/**
 * How a dataset's rows and letters differ from its topic's events.
 * @param isDue says which events must be stored by now
 * @param mayBeUnknown says which rows and letters may be of events that are not among these
 * @param erasures has the keys that someone has asked to erase, each with whether that is done
 */
export function* differences({ dataset, events, stored, isDue, mayBeUnknown, erasures }) {
  const byPlace = new Map(events.map((event) => [placeOf(event), event]))
  const seen = new Set()
  for (const each of stored) {
    const { topic, partition, offset, epoch, timestamp, ...content } = each
    const place = placeOf(each)
    const event = byPlace.get(place)
    const fate = event && fateOf(event, dataset)
    if (seen.has(place)) yield `${place} is doubled`
    else if (erasures.get(each.key)) yield `${place} was erased, and is still stored`
    else if (event ? !fate : !mayBeUnknown(each)) yield `${place} should not be stored: ${JSON.stringify(content)}`
    else if (event && !isDeepStrictEqual(content, fate))
      yield `${place} is ${JSON.stringify(content)}, not ${JSON.stringify(fate)}`
    seen.add(place)
  }
  for (const [place, event] of byPlace)
    if (!seen.has(place) && fateOf(event, dataset) && isDue(event) && !erasures.has(event.key))
      yield `${place} is lost: ${event.key}`
}

/** How a current table differs from the newest of each key's rows in the log that are due, or from a later one. */
export function* currentDifferences({ log, current, isDue }) {
  const keys = new Map([...log, ...current].map(({ key }) => [key, { versions: [], found: [] }]))
  const stateOf = ({ partition, offset, timestamp, fields }) => ({ partition, offset, timestamp, fields })
  for (const row of log.toSorted((a, b) => a.epoch - b.epoch || a.offset - b.offset))
    keys.get(row.key).versions.push(row)
  for (const row of current) keys.get(row.key).found.push(stateOf(row))
  for (const [key, { versions, found }] of keys) {
    const all = [[], ...versions.map((row) => (row.fields.id ? [stateOf(row)] : []))]
    if (!all.slice(versions.findLastIndex(isDue) + 1).some((state) => isDeepStrictEqual(state, found)))
      yield `the current table has ${JSON.stringify(found)} for ${key}, not ${JSON.stringify(all.at(-1))}`
  }
}

/** How Kafka's events differ from the producers' record of their transactions. */
export function* transactionDifferences(events, transactions) {
  const counts = {}
  // A producer's retry may write an event twice.
  for (const key of new Set(events.map(({ key }) => key))) {
    const name = key.split(/[ /]/)[1]
    counts[name] = (counts[name] ?? 0) + 1
  }
  for (const [name, { outcome, events }] of Object.entries(transactions)) {
    const count = counts[name] ?? 0
    // Of a transaction whose commit got no answer, Kafka has been seen to hold a part.
    if (outcome !== 'unknown' && count !== (outcome === 'committed' ? events : 0))
      yield `Kafka holds ${count} events of the ${outcome} transaction ${name}`
  }
}
