import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

/** Installs a package such as `name=1.2` in the folder `prefix`, with micromamba, which caches its downloads. */
export async function installFromCondaForge(spec, prefix) {
  const channel = ['--override-channels', '--channel', 'conda-forge']
  await promisify(execFile)('micromamba', ['create', '-y', '-q', '-p', prefix, ...channel, spec])
}
