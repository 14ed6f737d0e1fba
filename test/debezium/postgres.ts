import { execFile } from 'node:child_process'
import { chmod, chown, mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { installFromCondaForge } from '../../sandbox/conda-forge.mjs'
import { LOOPBACK, reservePorts } from '../../src/cli/demo/processes.ts'
import { startServer } from './server.ts'

const VERSION = '18.6'
const NOBODY = 65_534

const execute = promisify(execFile)

/**
 * Starts Postgres on loopback, ready for logical replication. It refuses to run as root, whose home another user cannot
 * read, so it is installed in `folder` too.
 */
export async function startPostgres(folder: string) {
  const [home, data] = [join(folder, 'postgres'), join(folder, 'data')]
  const program = (name: string) => join(home, 'bin', name)
  await installFromCondaForge(`postgresql=${VERSION}`, home)
  await mkdir(data)
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined
  if (user) await Promise.all([chmod(folder, 0o755), chown(data, user.uid, user.gid)])
  const options = { ...user, cwd: data, env: {} }
  const cluster = ['--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-sync']
  await execute(program('initdb'), [...cluster, data], options)

  const [port] = await reservePorts([0])
  const settings = { listen_addresses: LOOPBACK, port, unix_socket_directories: '', wal_level: 'logical', fsync: 'off' }
  const flags = Object.entries(settings).map(([key, value]) => `--${key}=${value}`)
  const server = startServer('Postgres', [program('postgres'), '-D', data, ...flags], options)

  /** Runs statements, and gives a line for each row or command. */
  async function sql(text: string): Promise<string[]> {
    const args = [`postgresql://postgres@${LOOPBACK}:${port}`, '--no-psqlrc', '--no-align', '--tuples-only', '-c', text]
    const { stdout } = await execute(program('psql'), args, { env: {}, maxBuffer: 2 ** 26 })
    return stdout.split('\n').filter(Boolean)
  }

  await server.until(() => sql('SELECT 1'))
  return { port, sql, stop: () => server.stop('SIGQUIT') }
}
