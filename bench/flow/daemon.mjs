import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout } from 'node:timers/promises'
import { interrupted, sluice } from '../tools.mjs'

const TICKS_PER_SECOND = 100
/** For the next commit. */
const PATIENCE = 120_000

/**
 * Runs `work` beside a `sluice run` that has a new lake, which is removed afterwards unless `launch` names its folder.
 * Its memory and CPU time are read from Linux's /proc.
 */
export async function withDaemon({ broker, registry, scratch }, config, work, launch = {}) {
  const { lake = join(scratch, randomUUID()), nodeOptions = [] } = launch
  const places = {
    kafka: { brokers: [broker], groupId: randomUUID() },
    schemaRegistry: { url: registry.url },
    store: { url: lake },
  }
  mkdirSync(lake, { recursive: true })
  writeFileSync(`${lake}.json`, JSON.stringify({ ...places, ...config }))
  const [command, ...args] = sluice('run', '-c', `${lake}.json`)
  const child = spawn(command, [...nodeOptions, ...args], { stdio: ['ignore', 'inherit', 'pipe'] })
  const closed = once(child, 'close')
  const proc = (name) => readFileSync(`/proc/${child.pid}/${name}`, 'utf8')
  const statusBytes = (field) => 1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(proc('status'))[1])
  const troubles = []
  let committedAt = Date.now()
  const daemon = {
    lake,
    isAssigned: false,
    commits: 0,
    /** As the log counts them. */
    rows: 0,
    peakBytes: () => statusBytes('VmHWM'),
    residentBytes: () => statusBytes('VmRSS'),
    cpuSeconds() {
      const [user, system] = proc('stat').split(') ')[1].split(' ').slice(11, 13)
      return (Number(user) + Number(system)) / TICKS_PER_SECOND
    },
    /** For work that the log tells of only at its end. */
    noteProgress() {
      committedAt = Date.now()
    },
    async until(isDone, interval = 20) {
      while (!(await isDone())) {
        const hasEnded = child.exitCode !== null || child.signalCode !== null
        if (hasEnded || Date.now() - committedAt > PATIENCE)
          throw new Error(`sluice ${hasEnded ? 'ended' : 'is stuck'}:\n${troubles.slice(-10).join('\n')}`)
        await setTimeout(interval, undefined, { signal: interrupted })
      }
    },
  }
  createInterface(child.stderr).on('line', (line) => {
    const { msg, rows } = line.startsWith('{') ? JSON.parse(line) : {}
    if (msg === 'assigned') daemon.isAssigned = true
    else if (msg === 'committed') {
      daemon.commits++
      daemon.rows += rows
      committedAt = Date.now()
    } else troubles.push(line)
  })
  try {
    return await work(daemon)
  } finally {
    child.kill()
    await closed
    if (!launch.lake) rmSync(lake, { recursive: true, force: true })
  }
}
