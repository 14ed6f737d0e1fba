import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createRequire } from 'node:module'
import { type AddressInfo, createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'

/** Found by the package's name, as this module lies at one depth in the bundle and at another outside it. */
export const inPackage = (path: string) => join(createRequire(import.meta.url).resolve('kafka-sluice'), '../..', path)

/** Runs Node to its end, and returns what it printed. Throws if it fails. */
export async function runNode(args: string[], cwd: string): Promise<string> {
  const child = start(args, cwd)
  const [output, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')])
  if (status !== 0) throw new Error(`${args.join(' ')} ended with status ${status}:\n${errors}`)
  return output
}

/** Starts a daemon, and ends it with SIGKILL when it logs its first commit. Returns its process id. */
export async function killAtFirstCommit(args: string[], cwd: string): Promise<number | undefined> {
  const child = start(args, cwd)
  const lines: string[] = []
  createInterface(child.stderr).on('line', (line) => {
    lines.push(line)
    if (line.includes('"msg":"committed"')) child.kill('SIGKILL')
  })
  await once(child, 'close')
  if (!child.killed) throw new Error(`the daemon ended before its first commit:\n${lines.join('\n')}`)
  return child.pid
}

function start(args: string[], cwd: string): ChildProcessWithoutNullStreams {
  const child = spawn(process.execPath, args, { cwd })
  const kill = () => child.kill('SIGKILL')
  process.once('exit', kill)
  return child.once('close', () => process.off('exit', kill))
}

export const LOOPBACK = '127.0.0.1'

// Its input ends when this process does, however that happens.
const WATCHDOG = `process.stdin.on('end', () => process.kill(Number(process.argv[1]), 'SIGKILL')).resume()`

export function endWithThisProcess(server: ChildProcess): void {
  const watchdog = spawn(process.execPath, ['-e', WATCHDOG, `${server.pid}`], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  })
  server.once('exit', () => watchdog.kill('SIGKILL'))
}

/** Port 0 stands for any free one. Rejects if a wanted port is taken. */
export async function reservePorts(wanted: number[]): Promise<number[]> {
  const servers = wanted.map((port) => createServer().listen(port, LOOPBACK))
  try {
    await Promise.all(servers.map((server) => once(server, 'listening')))
    return servers.map((server) => (server.address() as AddressInfo).port)
  } finally {
    await Promise.all(servers.map((server) => new Promise((closed) => server.close(closed))))
  }
}
