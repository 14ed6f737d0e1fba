import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { promisify } from 'node:util'

const execute = promisify(execFile)

/** Has `fill` install something in a new folder, unless the cache has it. A killed install leaves nothing of that name. */
export async function cached(name, fill, cacheDir = '.cache') {
  const folder = resolve(cacheDir, name)
  if (existsSync(folder)) return folder
  await mkdir(dirname(folder), { recursive: true })
  const work = await mkdtemp(`${folder}-partial-`)
  try {
    await fill(work)
    // Another process may have been quicker.
    await rename(work, folder).catch((error) => existsSync(folder) || Promise.reject(error))
  } finally {
    await rm(work, { recursive: true, force: true })
  }
  return folder
}

/** Whether the cache has something, or the command that installs it runs. */
export async function canInstall(name, [tool, ...args]) {
  return existsSync(resolve('.cache', name)) || (await execute(tool, args).catch(() => null)) !== null
}

/** For packages that only one test needs, and that would bloat every checkout. Returns the package's folder. */
export async function cachedNpmPackage(name, version, cacheDir) {
  const flags = ['--no-global', '--ignore-scripts', '--no-audit', '--no-fund']
  const install = (work) => execute('npm', ['install', '--prefix', work, ...flags, `${name}@${version}`])
  return resolve(await cached(`${name}-${version}`, install, cacheDir), 'node_modules', name)
}
