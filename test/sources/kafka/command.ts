import { exec, spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished } from 'vitest'
import { recLake } from '../../sink/helpers.ts'
import { uniqueName } from '../../support/kafka.ts'

const MAIN = 'dist/cli/main.js'

/** They sort as their numbers do. */
export const ids = (from, to, prefix = '') =>
  Array.from({ length: to - from }, (_, n) => prefix + `${from + n}`.padStart(2, '0'))

/** A lake that the real command fills from these topics. `kafka` is that section of its config. */
export async function commandLake(topics, kafka) {
  const config = { kafka: { groupId: uniqueName(), sessionTimeout: '6s', ...kafka } }
  const lake = await recLake({ dataset: { topics, batch: { maxAge: '200ms' } }, config })
  const configFile = () => lake.file('sluice.json', lake.json)
  /** Runs a line as a shell would. */
  const paste = (line) =>
    new Promise((resolve) => {
      const child = exec(`sluice() { exec "${process.execPath}" ${MAIN} "$@"; }; ${line}`, (error, stdout, stderr) =>
        resolve({ status: error?.code ?? 0, stdout, output: stdout + stderr }),
      )
      onTestFinished(() => void child.kill('SIGKILL'))
    })
  const sluice = (words) => paste(`sluice ${words} -c ${configFile()}`)
  return Object.assign(lake, {
    paste,
    sluice,
    /** Runs the command, which must end with this status, and returns what it printed. */
    async expectExit(status, words) {
      const result = await sluice(words)
      expect(result.status, `${words}: ${result.output}`).toBe(status)
      return result.output
    },
    events: (names) => lake.good(...names).map((value) => ({ value })),
    daemon() {
      const child = spawn(process.execPath, [MAIN, 'run', '-c', configFile()], { stdio: ['ignore', 'ignore', 'pipe'] })
      const closed = once(child, 'close')
      const daemon = {
        log: '',
        stop(signal = 'SIGTERM') {
          child.kill(signal)
          return closed
        },
      }
      child.stderr.on('data', (text) => {
        daemon.log += text
      })
      onTestFinished(() => daemon.stop('SIGKILL'))
      return daemon
    },
  })
}

/** The command to move offsets that some output shows. */
export const remedyIn = (output) => /sluice offsets set .* -c \S+\.json/.exec(output)?.[0]
