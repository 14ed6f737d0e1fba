import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { parseConfig } from '../../dist/config/load.js'
import { silentLog as log } from '../../dist/core/log.js'
import { runMember } from '../../dist/daemon/member.js'
import { MemorySource } from '../../dist/sources/memory.js'
import { startRegistry } from '../../sandbox/registry.mjs'
import { interrupted } from '../tools.mjs'
import { emptyTally, eventsOf, generate } from '../workloads/generate.mjs'
import { findWorkload } from '../workloads/index.mjs'

/** Has the daemon land the table `<folder>/lake/events` in that many commits. Leaves its config in the folder. */
export async function landCommits(folder, { workload: name, commits, rows, onCommit = () => {} }) {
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
      datasets: [{ name: 'events', topics: ['events'], batch: { maxEvents: rows }, maintenance: false }],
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
