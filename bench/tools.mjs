import { spawn, spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { mkdir, mkdtemp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { fileURLToPath } from 'node:url'
import { InvalidArgumentError } from 'commander'

const ROOT = fileURLToPath(new URL('..', import.meta.url))
const interruption = new AbortController()

export const inProject = (...parts) => join(ROOT, ...parts)
export const digest = (content) => createHash('sha256').update(content).digest('hex').slice(0, 12)
export const say = (message) => process.stderr.write(`${message}\n`)
export const isInstalled = (command) => !spawnSync(command, ['--version']).error

/** Parses an option's value. */
export function count(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.')
  return Number(text)
}

/** Gives the parser of an option that lists some of these names. */
export const someOf = (names) => (text) => {
  if (text.split(',').every((name) => names.includes(name))) return text.split(',')
  throw new InvalidArgumentError(`It must list some of: ${names.join(', ')}.`)
}

/** Aborts on Ctrl-C or SIGTERM, which ends the running command, so that the broker and its data are cleared away. */
export const interrupted = interruption.signal
for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => interruption.abort())

/** Ends a benchmark with the error's message alone. */
export function fail(error) {
  say(interrupted.aborted ? 'Interrupted' : error.message)
  process.exitCode = 1
}

/** Runs `work` with a new folder. That is not in the system's temporary one, which may be in memory, where fsync is free. */
export async function withScratch(name, work) {
  await mkdir(inProject('.cache/bench'), { recursive: true })
  const folder = await mkdtemp(inProject('.cache/bench', `${name}-`))
  try {
    return await work(folder)
  } finally {
    await rm(folder, { recursive: true, force: true })
  }
}

/** Returns what the command prints. `input` is an iterable of buffers. */
export async function execute([command, ...args], { input = [] } = {}) {
  const child = spawn(command, args, { signal: interrupted })
  const outcome = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)])
  // A command that fails stops reading, and its own message says more than the broken pipe.
  const feeding = pipeline(input, child.stdin).catch((error) => error.code === 'EPIPE' || Promise.reject(error))
  const [[[status, signal], output, errors]] = await Promise.all([outcome, feeding])
  if (status !== 0)
    throw new Error(
      `${command} ${signal ? `was killed by ${signal}` : 'failed'}:\n${`${output}${errors}`.slice(-4000)}`,
    )
  return output
}

/** One of the tests' Python environments, with the same pinned packages. */
export function pythonEnvironment(requirements) {
  const home = inProject('.cache', `python-${digest(readFileSync(inProject(requirements)))}`)
  const install = () => execute(['python3', inProject('test/support/python/install.py'), home, inProject(requirements)])
  return { install, program: (name) => join(home, 'bin', name) }
}

const readers = pythonEnvironment('test/support/python/requirements.txt')

export const installPython = readers.install
export const pythonCommand = (script, args) => [readers.program('python'), inProject('bench/python', script), ...args]
export const python = (script, args) => execute(pythonCommand(script, args))
/** What a command cost. It must end with `status`. */
export const measure = async (command, status = 0) => JSON.parse(await python('measure.py', [`${status}`, ...command]))
export const sluice = (...args) => [process.execPath, inProject('dist/cli/main.js'), ...args]
