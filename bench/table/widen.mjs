// A daemon meets an event whose `duration_ms` has become a double, while another dataset gets events all along. Exits once
// that event has landed, and leaves the other dataset's longest wait for a commit in `wait.json`.
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import avro from 'avsc'
import { parseConfig } from '../../dist/config/load.js'
import { silentLog as log } from '../../dist/core/log.js'
import { runMember } from '../../dist/daemon/member.js'
import { MemorySource } from '../../dist/sources/memory.js'
import { findWorkload } from '../workloads/index.mjs'

const INTERVAL = 100

const [folder] = process.argv.slice(2)
const schema = structuredClone(findWorkload('flat').versions[0].type)
schema.fields.find(({ name }) => name === 'duration_ms').type = 'double'
await writeFile(join(folder, 'wider.avsc'), JSON.stringify(schema))
const type = avro.Type.forSchema(schema)
const event = () => [
  { value: type.toBuffer({ ...type.random(), event_time: Date.now(), duration_ms: 0.5 }), timestamp: Date.now() },
]

const source = new MemorySource()
const [[wider], [other]] = ['wider', 'other'].map((topic) => source.createTopic(topic))
const { store } = JSON.parse(await readFile(join(folder, 'sluice.json'), 'utf8'))
const defaults = { parser: { type: 'avro', writerSchema: 'wider.avsc' }, batch: { maxAge: `${INTERVAL}ms` } }
const datasets = [
  { name: 'events', topics: ['wider'] },
  { name: 'other', topics: ['other'] },
]

const stop = new AbortController()
const commits = []
function committed(dataset, { rows }) {
  if (dataset === 'other' && commits.push(performance.now()) === 1) wider.append(event())
  if (dataset === 'events' && rows > 0) stop.abort()
}
const feeding = setInterval(() => other.append(event()), INTERVAL)
const observer = { committed, rolledBack() {}, started() {} }
await runMember(parseConfig({ store, defaults, datasets }, folder), { log, source, observer, signal: stop.signal })
clearInterval(feeding)
const longest = Math.max(...commits.slice(1).map((time, index) => time - commits[index]))
await writeFile(join(folder, 'wait.json'), JSON.stringify(longest))
