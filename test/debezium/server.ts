import { type SpawnOptionsWithoutStdio, spawn } from 'node:child_process'
import { once } from 'node:events'
import { vi } from 'vitest'
import { endWithThisProcess } from '../../src/cli/demo/processes.ts'

/** Starts a program that runs until `stop`, or until this process ends. */
export function startServer(name: string, [program, ...args]: string[], options: SpawnOptionsWithoutStdio = {}) {
  const child = spawn(program, args, options)
  const exited = once(child, 'exit')
  endWithThisProcess(child)
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text))

  return {
    /** Waits for something that it brings about, and fails with its output if that does not come. */
    async until(isDone: () => Promise<unknown>) {
      let failure = ''
      function note(error: Error & { stdout?: string }) {
        failure = `${error.message}${error.stdout ?? ''}`
      }
      const isOver = async () => child.exitCode !== null || (await isDone().catch(note))
      const isInTime = await vi.waitUntil(isOver, { timeout: 120_000, interval: 200 }).catch(() => false)
      if (isInTime && child.exitCode === null) return
      throw new Error(`${name} ${isInTime ? 'has ended' : 'is stuck'}:\n${output.slice(-6000)}\n${failure}`)
    },
    async stop(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal)
      await exited
    },
  }
}
