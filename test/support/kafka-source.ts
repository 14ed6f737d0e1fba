import { setImmediate } from 'node:timers/promises'
import { onTestFinished, vi } from 'vitest'
import { eventAt } from '../../src/core/slice.ts'
import { KafkaSource } from '../../src/sources/kafka/source.ts'
import { brokers, uniqueName } from './kafka.ts'

export const eventually = (check) => vi.waitFor(check, { timeout: 45_000, interval: 20 })

/** Lands each topic in a table of its name. */
const ONE_STORE = {
  storeId: async () => 'store',
  tablesOf: (topic) => [topic],
  hasRead: async () => true,
  tokens: { put: async () => {}, has: async () => true, delete: async () => {} },
}

/** A source that is stopped when the test ends, with its latest assignment and what it logged above debug. */
export function openSource(options) {
  const lines = []
  const write = (fields, message) => lines.push(`${message} ${JSON.stringify(fields)}`)
  const log = { debug() {}, info: write, warn: write, error: write, child: () => log }
  const defaults = { brokers, groupId: uniqueName('group'), sessionTimeout: 10_000, topicRefresh: 200, topics: [] }
  const source = new KafkaSource({ ...defaults, deployment: ONE_STORE, log, ...options })
  onTestFinished(() => source.stop())
  const member = {
    source,
    lines,
    assigned: undefined,
    names: () => member.assigned.map(({ topic, partition }) => `${topic}/${partition}`),
    async start() {
      await source.start((partitions) => {
        member.assigned = partitions
      })
      return member
    },
  }
  return member
}

/** Reads events until the reader's position reaches `end`. */
export async function readUntil(reader, end) {
  const events = []
  for (let position = -1; position < end; ) {
    const slice = await reader.next()
    await setImmediate() // Lets fetches land while the slice is held, as they do under a real consumer.
    for (let index = 0; index < slice.count; index++) events.push(eventAt(slice, index, 0))
    position = slice.nextOffset
  }
  return events
}

export const valuesOf = (events) => events.map((event) => `${event.value}`)

export const numbered = (count, from = 0) => Array.from({ length: count }, (_, n) => ({ value: `event ${from + n}` }))
