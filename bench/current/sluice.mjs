import { join } from 'node:path'
import { systemClock } from '../../dist/core/clock.js'
import { LocalStore } from '../../dist/store/local.js'
import { appliedVersion } from '../../dist/table/applied.js'
import { Table } from '../../dist/table/table.js'
import { withDaemon } from '../flow/daemon.mjs'

const LOOK_INTERVAL = 50

export const tablesIn = (lake) => ({ log: join(lake, 'changes'), current: join(lake, 'current') })

/**
 * Runs `work` beside a `sluice run` that keeps a current table from a topic. It gets the daemon, with `untilVisible(count)`
 * added, which waits until so many changes are in that table.
 */
export function withMirror(stage, { topic, batch, deletes, ...launch }, work) {
  const dataset = { name: 'changes', topics: [topic], batch, current: { name: 'current', changes: 'upsert', deletes } }
  const open = (path) => Table.open(new LocalStore(path), { clock: systemClock, log: console })

  async function untilVisible(daemon, count) {
    await daemon.until(() => daemon.rows >= count)
    const paths = tablesIn(daemon.lake)
    const [log, current] = [await open(paths.log), await open(paths.current)]
    const { version } = log
    async function isVisible() {
      const before = current.version
      await current.refresh()
      if (current.version > before) daemon.noteProgress()
      return appliedVersion(current, log) >= version
    }
    await daemon.until(isVisible, LOOK_INTERVAL)
  }

  const run = (daemon) => work(Object.assign(daemon, { untilVisible: (count) => untilVisible(daemon, count) }))
  return withDaemon(stage, { datasets: [dataset] }, run, launch)
}
