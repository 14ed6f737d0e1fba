import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { program } from 'commander'
import { systemClock } from '../../dist/core/clock.js'
import { LocalStore } from '../../dist/store/local.js'
import { commitPath } from '../../dist/table/delta/log-files.js'
import { readPositions } from '../../dist/table/positions.js'
import { Table } from '../../dist/table/table.js'
import { connectBroker, produce } from '../broker-socket.mjs'
import { fixed, formatTable, median, verdict } from '../report.mjs'
import { withStage } from '../stage.mjs'
import { say } from '../tools.mjs'
import { withDaemon } from './daemon.mjs'
import { createTopics, fillTopics, packBatches, sampleEvents } from './topics.mjs'

const QUIET_INTERVAL = 50
const LOOK_INTERVAL = 5
const LONE_EVENTS = 8

const { megabytes, partitions, maxAge } = program
  .name('npm run bench:fairness --')
  .description("Times a quiet topic's events from produce to visible: alone, and beside a backlog.")
  .option('--megabytes <count>', "the backlog's size", Number, 2000)
  .option('--partitions <count>', "the backlog's partitions", Number, 100)
  .option('--max-age <ms>', "the quiet topic's maxAge; the backlog's is five times as long", Number, 1000)
  .parse()
  .opts()

/** Runs the daemon on a new quiet topic, and returns how long each event that `drive` sends takes to be visible. */
async function timeEvents(stage, topic, { datasets = [], ...config }, drive) {
  await createTopics(stage, [topic], 1)
  const [event] = sampleEvents(stage, [topic], 'flat', 1)
  const quiet = { name: topic, topics: [topic], batch: { maxAge: `${maxAge}ms` } }
  const socket = connectBroker(stage.broker)
  return withDaemon(stage, { ...config, datasets: [...datasets, quiet] }, async (daemon) => {
    const table = await Table.open(new LocalStore(join(daemon.lake, topic)), { clock: systemClock, log: console })
    const [sentAt, delays] = [[], []]
    function send() {
      sentAt.push(performance.now())
      const [{ bytes }] = packBatches([{ ...event, time: Date.now() }], {})
      return produce(socket, topic, [[0, bytes]])
    }
    let isDriven = false
    async function look() {
      // Cheaper than a refresh, so that looking takes little from the daemon's cores.
      if (existsSync(join(table.store.url, commitPath(table.version + 1)))) await table.refresh()
      const next = readPositions(table).get(`${topic}/0`)?.next ?? 0
      while (delays.length < next) delays.push(performance.now() - sentAt[delays.length])
      return isDriven && delays.length === sentAt.length
    }
    await daemon.until(() => daemon.isAssigned)
    const driven = drive({ daemon, send, delays }).then(() => {
      isDriven = true
    })
    await Promise.all([driven, daemon.until(look, LOOK_INTERVAL)])
    return delays
  }).finally(() => socket.close())
}

async function oneAtATime({ daemon, send, delays }) {
  for (let sent = 1; sent <= LONE_EVENTS; sent++) {
    await setTimeout(0.3 * maxAge)
    await send()
    await daemon.until(() => delays.length === sent)
  }
}

const whileLanding =
  (events) =>
  ({ daemon, send, delays }) =>
    daemon.until(() => send().then(() => daemon.rows - delays.length >= events), QUIET_INTERVAL)

function rowOf(name, delays, target) {
  const sorted = delays.toSorted((a, b) => a - b)
  const p99 = sorted[Math.ceil(sorted.length * 0.99) - 1]
  const outcome = target ? `under ${fixed(target)}: ${verdict(p99 < target)}` : ''
  return [name, ...[delays.length, median(delays), p99, sorted.at(-1)].map((figure) => fixed(figure)), outcome]
}

await withStage(async (stage) => {
  say(`Loading ${fixed(megabytes)} MB into ${partitions} partitions`)
  await createTopics(stage, ['backlog'], partitions)
  const batches = packBatches(sampleEvents(stage, ['backlog'], 'flat', Math.min(300_000, megabytes * 5000)), {
    batchEvents: 100,
  })
  const events = await fillTopics(stage, ['backlog'], partitions, batches, megabytes * 1e6)
  const datasets = [{ name: 'backlog', topics: ['backlog'], batch: { maxAge: `${5 * maxAge}ms` } }]
  const beside = (levels) =>
    timeEvents(stage, `quiet-${levels}`, { datasets, fairness: { levels } }, whileLanding(events))
  const rows = [
    rowOf('one event, then silence', await timeEvents(stage, 'lone', {}, oneAtATime), maxAge + 100),
    rowOf('beside the backlog, 4 levels', await beside(4), maxAge + 1000),
    rowOf('beside the backlog, 1 level', await beside(1)),
  ]
  console.log(`Milliseconds from produce to visible, with a maxAge of ${fixed(maxAge)}.`)
  console.log(`The backlog is ${fixed(megabytes)} MB in ${partitions} partitions.\n`)
  console.log(formatTable(['quiet topic', 'events', 'median', 'p99', 'most', 'target for p99'], rows).join('\n'))
})
