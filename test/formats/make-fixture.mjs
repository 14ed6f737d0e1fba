// Writes test/formats/v2 anew: npm run build && node test/formats/make-fixture.mjs
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import os from 'node:os'
import { join } from 'node:path'
import avro from 'avsc'

// So that the files name no real host, and lie in every reader's past.
const shift = Date.now() - Date.UTC(2025, 0, 1)
const realNow = Date.now
Date.now = () => realNow() - shift
os.hostname = () => 'fixture'
syncBuiltinESMExports()

const sluice = await import('../../dist/index.js')
const { silentLog: log } = await import('../../dist/core/log.js')
const { openLake } = await import('../../dist/lake/lake.js')
const { MemorySource } = await import('../../dist/sources/memory.js')
const { TaskBoard } = await import('../../dist/tasks/board.js')
const { TaskQueue } = await import('../../dist/tasks/queue.js')

const folder = join(import.meta.dirname, 'v2')
rmSync(folder, { recursive: true, force: true })
mkdirSync(folder)
const write = (name, value) => writeFileSync(join(folder, name), `${JSON.stringify(value, null, 2)}\n`)

const order = { type: 'record', name: 'order', fields: [{ name: 'id', type: 'string' }] }
const noted = { ...order, fields: [...order.fields, { name: 'note', type: 'string' }] }
const dataset = {
  name: 'orders',
  topics: ['orders'],
  schema: 'order.avsc',
  schemaOverrides: { 1: 'order.avsc', 2: 'noted.avsc' },
  partitionBy: [{ type: 'year' }],
}
const json = (changes) => ({ store: { url: 'store' }, datasets: [{ ...dataset, ...changes }] })
const config = (changes) => sluice.parseConfig(json(changes), folder)
const cured = { unknownFields: 'ignore' }
write('order.avsc', order)
write('noted.avsc', noted)
write('sluice.json', json(cured))

const event = (id, schema, value) => ({
  key: Buffer.from(value.id),
  value: Buffer.concat([Buffer.from([0, 0, 0, 0, id]), avro.Type.forSchema(schema).toBuffer(value)]),
})
const source = new MemorySource()
const [first, second] = source.createTopic('orders', 2, 'fixture-topic')
const signal = new AbortController().signal
const catchUp = (changes) => sluice.runDaemon(config(changes), { log, source, signal, untilCaughtUp: true })
async function land(round) {
  const cut = { value: event(1, order, { id: 'cut' }).value.subarray(0, -1) }
  first.append([event(1, order, { id: `good${round}` }), event(2, noted, { id: `noted${round}`, note: 'n' }), cut])
  await catchUp()
}

// Rows, and letters in a letter list and in a chain past it. Tasks that are done.
for (const round of [0, 1, 2]) await land(round)
await sluice.replayLetters(config(cured), { filter: { id: ['orders/0/1', 'orders/0/2'] }, apply: true })
await sluice.purgeLetters(config(), { filter: { id: 'orders/0/5' }, apply: true })
await sluice.compact(config(), { apply: true })
await land(3)

// A parked partition, with its attempts.
second.append([event(1, order, { id: 'before' }), { value: Buffer.from('not Avro') }])
const backoff = { type: 'periodic', interval: '10ms' }
await catchUp({ failurePolicy: { type: 'retry', attempts: 2 }, retry: { backoff } }).catch((error) => {
  if (!(error instanceof sluice.NeedsAttentionError)) throw error
})

// A task that failed, one that was cancelled, and one that is pending.
const lake = await openLake(config())
async function submit(kind, parameters) {
  const submittedAt = new Date(Date.now()).toISOString()
  const ticket = { dataset: 'orders', table: 'orders', home: 'orders', kind, postedAt: submittedAt }
  const queue = new TaskQueue(await (await lake.tables())[0].open(), kind)
  const submission = { submittedBy: lake.node, submittedAt, parameters }
  await queue.submit(submission, (number) => new TaskBoard(lake.store).post({ ...ticket, number }))
}
await submit('vacuum', { retention: -1, logRetention: 0 })
await sluice.vacuum(config(), { apply: true })
await submit('compact', { targetSize: 1 << 27 })
await sluice.cancelTask(config(), 'orders/compact/2', { apply: true })
await submit('replay', { filter: { id: 'orders/0/4' } })

rmSync(join(folder, 'store/.sluice-reserve'), { recursive: true })
