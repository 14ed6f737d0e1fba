// The daemon as a process that can be killed, with the events of a file in place of Kafka.
import { readFile } from 'node:fs/promises'
import { deserialize } from 'node:v8'
import { pino } from 'pino'
import { loadConfig } from '../../config/load.ts'
import { runDaemon } from '../../daemon/daemon.ts'
import { MemorySource } from '../../sources/memory.ts'
import { type DemoEvents, PARTITIONS } from './events.ts'

const [eventsFile, flag] = process.argv.slice(2)
const source = new MemorySource()
for (const [topic, events] of Object.entries<DemoEvents[string]>(deserialize(await readFile(eventsFile)))) {
  const partitions = source.createTopic(topic, PARTITIONS, topic)
  for (const event of events) partitions[event.partition].append([event])
}

await runDaemon(await loadConfig('sluice.json'), {
  source,
  log: pino(pino.destination({ fd: 2, sync: true })),
  signal: new AbortController().signal,
  untilCaughtUp: flag === '--until-caught-up',
})
