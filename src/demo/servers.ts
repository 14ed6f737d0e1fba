import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { type AddressInfo, createServer } from 'node:net'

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
