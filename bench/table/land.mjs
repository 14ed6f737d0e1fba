import { copyFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { loadConfig, parseConfig } from '../../dist/config/load.js'
import { silentLog as log } from '../../dist/core/log.js'
import { runMember } from '../../dist/daemon/member.js'
import { openLake } from '../../dist/lake/lake.js'
import { MemorySource } from '../../dist/sources/memory.js'
import { startRegistry } from '../../sandbox/registry.mjs'
import { interrupted } from '../tools.mjs'
import { emptyTally, eventsOf, generate } from '../workloads/generate.mjs'
import { findWorkload } from '../workloads/index.mjs'

/** Has the daemon land the table `<folder>/lake/events` in that many commits. Leaves its config in the folder. */
export async function landCommits(folder, { workload: name, commits, rows, catalog, onCommit = () => {} }) {
  const workload = { ...findWorkload(name), events: commits * rows }
  const registry = await startRegistry()
  try {
    const ids = workload.versions.map(({ type }) => registry.register('events-value', type))
    const source = new MemorySource()
    const partitions = source.createTopic('events', workload.partitions)
    let chunks = 0
    for (const chunk of generate(workload, ids, emptyTally())) {
      partitions[chunks++ % partitions.length].append(
        Array.from(eventsOf(chunk), ({ time, key, value }) => ({ timestamp: time, key, value })),
      )
    }
    const json = {
      schemaRegistry: { url: registry.url },
      store: { url: 'lake' },
      catalog,
      defaults: { format: catalog && 'iceberg' },
      datasets: [
        { name: 'events', topics: ['events'], batch: { maxEvents: rows, maxBytes: '1GiB' }, maintenance: false },
      ],
    }
    await writeFile(join(folder, 'sluice.json'), JSON.stringify(json))
    const observer = { committed: onCommit, rolledBack() {}, started() {} }
    await runMember(parseConfig(json, folder), { log, source, observer, signal: interrupted, untilCaughtUp: true })
    interrupted.throwIfAborted()
    return join(folder, 'lake', 'events')
  } finally {
    await registry.stop()
  }
}

/** Adds copies of the only file of a table that `landCommits` has made, until the table has so many bytes. */
export async function repeatFile(path, bytes) {
  const [dataset] = await (await openLake(await loadConfig(join(path, '../../sluice.json')))).datasets()
  const table = await dataset.open()
  const [[first, { size, stats }]] = table.files
  const add = Array.from({ length: Math.ceil(bytes / size) - 1 }, () => ({
    ...table.newDataFile({}),
    size,
    stats,
    partitionValues: {},
  }))
  for (const copy of add) await copyFile(join(path, first), join(path, copy.path))
  await table.commit({ add, marks: [] })
}
