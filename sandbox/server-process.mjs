import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtemp, open, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { endWithThisProcess } from '../dist/cli/demo/processes.js'

const START_TIMEOUT = 120_000

/**
 * Runs a server in a temporary folder that holds the `files`, and waits until `prepare` succeeds. It ends with this
 * process at the latest.
 */
export async function startServer({ name, command: [program, ...args], files = {}, parentDir = tmpdir(), prepare }) {
  const dir = await mkdtemp(join(parentDir, `sluice-${name}-`))
  for (const [file, text] of Object.entries(files)) await writeFile(join(dir, file), text)
  const log = await open(join(dir, 'server.log'), 'w')
  const server = spawn(program, args, {
    cwd: dir,
    env: { PATH: process.env.PATH, HOME: dir, TMPDIR: dir },
    stdio: ['ignore', log.fd, log.fd],
  })
  await once(server, 'spawn').finally(() => log.close())
  endWithThisProcess(server)
  const exit = once(server, 'exit')
  const stop = async () => {
    server.kill('SIGKILL')
    await exit
    await rm(dir, { recursive: true, force: true })
  }

  for (const deadline = Date.now() + START_TIMEOUT; ; await setTimeout(100)) {
    try {
      await prepare()
      return { pid: server.pid, dir, stop }
    } catch (cause) {
      if (server.exitCode === null && Date.now() < deadline) continue
      const output = await readFile(join(dir, 'server.log'), 'utf8')
      await stop()
      throw new Error(`${name} did not start:\n${output.slice(-4000)}`, { cause })
    }
  }
}
