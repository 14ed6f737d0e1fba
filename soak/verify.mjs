import { setTimeout } from 'node:timers/promises'
import { command, hasArrived } from './commands.mjs'
import { currentDifferences, differences, isPlain, transactionDifferences } from './judge.mjs'
import { addCounts } from './tally.mjs'
import { TOPICS } from './topics.mjs'

const SHOWN = 10
/** How far back a report's claim is checked. */
const WINDOW = 180_000
/** A racing vacuum may delete a file under a reader. */
const READS = 5

/** Those that hold a dataset's rows, as `Readers` takes them. */
export function tablesOf(deployment, { name, format, topics: [topic] }) {
  return (name === '{record}' ? TOPICS[topic].records : [name]).map((name) => ({ deployment, format, name }))
}

async function rowsOf({ readers }, tables, since) {
  const rows = []
  for (const table of tables) {
    const read = (left) =>
      readers
        .rows(table, since)
        .catch((error) => (left > 1 ? setTimeout(1000, left - 1).then(read) : Promise.reject(error)))
    for (const row of await read(READS)) rows.push(Object.assign(row, { table: table.name }))
  }
  return rows
}

const currentOf = (stage, deployment, { format, current }, since) =>
  current && rowsOf(stage, [{ deployment, format, name: current.name }], since)

function report(stage, heading, found) {
  const more = found.length > SHOWN ? [`${found.length - SHOWN} more differences`] : []
  if (found.length > 0) stage.problem([`${heading}:`, ...found.slice(0, SHOWN), ...more].join('\n  '))
}

/** With the daemons stopped: compares all that is stored with the topics. Returns how much that was. */
export async function verifyAll(stage, transactions) {
  const { readers, erasures } = stage
  const events = {}
  for (const topic of Object.keys(TOPICS)) events[topic] = await readers.events(topic)
  const transactional = Object.keys(TOPICS).flatMap((topic) => (TOPICS[topic].isUnclean ? [] : events[topic]))
  report(stage, 'Kafka', [...transactionDifferences(transactional, transactions)])
  const counts = { events: Object.values(events).flat().length }
  for (const deployment of [stage.main, stage.neighbour]) {
    const { output } = await command(stage, ['dlq', 'export'], { deployment })
    const exported = output.split('\n').filter(Boolean).map(letterOf)
    for (const dataset of deployment.datasets) {
      const [topic] = dataset.topics
      const rows = await rowsOf(stage, tablesOf(deployment, dataset))
      const current = await currentOf(stage, deployment, dataset)
      const letters = exported.filter((letter) => letter.topic === topic)
      const isDue = () => true
      const mayBeUnknown = () => TOPICS[topic].isUnclean && stage.upheavals.begun > 0
      report(stage, `${deployment.name}: ${dataset.name}`, [
        ...(rows.length > 0 ? [] : ['it has no rows']),
        ...differences({
          dataset,
          events: events[topic],
          stored: [...rows, ...letters],
          isDue,
          mayBeUnknown,
          erasures,
        }),
        ...(current ? currentDifferences({ log: rows, current, isDue }) : []),
      ])
      addCounts(counts, { rows: rows.length, letters: letters.length, 'current rows': current?.length ?? 0 })
    }
  }
  return counts
}

function letterOf(line) {
  const { topic, partition, offset, timestamp, key, value } = JSON.parse(line)
  const place = { topic, partition, offset: Number(offset), timestamp: Date.parse(timestamp) }
  return { ...place, key: Buffer.from(key, 'base64').toString(), value }
}

const endsOf = (partitions, endOf) =>
  Object.fromEntries(partitions.map((each) => [`${each.topic}/${each.partition}`, Number(endOf(each))]))

/** A stale current table makes the status 3. It must still be right for the events that are rows. */
const ofDataset =
  (claim) =>
  ({ status, output }) =>
    (status === 0 || status === 3) && output && claim(JSON.parse(output).datasets[0])

/** For each command that reports health: its arguments, and the offsets up to which it calls a dataset right, if it does. */
export const REPORTS = {
  status: {
    args: ['status'],
    claim: ofDataset(
      ({ state, partitions }) => ['ok', 'stale'].includes(state) && endsOf(partitions, ({ offset }) => offset),
    ),
  },
  wait: {
    args: ['wait', '--through', 'now', '--timeout', '20s'],
    claim: (result, confirmed) => hasArrived(result) && confirmed,
  },
  audit: {
    args: ['audit', '--kafka'],
    claim: ofDataset(({ ok, partitions }) => ok && endsOf(partitions, ({ epochs }) => epochs.at(-1)?.next)),
  },
}

/** Beside the daemons: asks a command about a dataset. If it reports health, the readers must agree. Says whether it did. */
export async function verifyReport(stage, name, deployment, dataset) {
  const { args, claim } = REPORTS[name]
  const [topic] = dataset.topics
  const { isUnclean } = TOPICS[topic]
  const [startedAt, confirmed, erased] = [Date.now(), { ...stage.producers.ends }, new Map(stage.erasures)]
  const { ended } = stage.upheavals
  // Only the topic with unclean elections and a current table gives a person reason to act.
  const statuses = isUnclean ? [0, 1, 3] : [0, 1]
  const result = await command(stage, [...args, '--dataset', dataset.name, '--json'], { deployment, statuses })
  const ends = claim(result, confirmed)
  if (!ends) return false

  const since = startedAt - WINDOW
  const current = name === 'wait' && (await currentOf(stage, deployment, dataset, since))
  const stored = await rowsOf(stage, tablesOf(deployment, dataset), since)
  const events = await stage.readers.events(topic, since).catch(() => undefined)
  // What was claimed of a log says nothing of the one that an election has put in its place.
  if (!events || (isUnclean && stage.upheavals.begun !== ended)) return false

  // Only `wait` says that rows have reached their records' tables.
  const isVisible = name === 'wait' || dataset.name !== '{record}'
  const isDue = (event) =>
    isVisible && isPlain(event) && event.timestamp < startedAt && event.offset < ends[`${topic}/${event.partition}`]
  const erasures = new Map(Array.from(stage.erasures.keys(), (key) => [key, erased.get(key) ?? false]))
  const isSettled = ({ key }) => erasures.get(key) !== false
  report(stage, `${name} reports health for ${deployment.name}: ${dataset.name}`, [
    ...differences({ dataset, events, stored, isDue, mayBeUnknown: () => true, erasures }),
    ...(current
      ? currentDifferences({ log: stored.filter(isSettled), current: current.filter(isSettled), isDue })
      : []),
  ])
  return true
}
