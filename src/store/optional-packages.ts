import { createRequire } from 'node:module'
import { ConfigError } from '../core/errors.ts'

/** For the `catch` of an `import()` of one of the `packages`, which only users of the `cloud` install. */
export function explainMissing(cloud: string, packages: string[]) {
  return (error: NodeJS.ErrnoException): never => {
    if (error.code !== 'ERR_MODULE_NOT_FOUND') throw error
    const { peerDependencies } = createRequire(import.meta.url)('../../package.json')
    const specs = packages.map((name) => `${name}@${/\d+/.exec(peerDependencies[name])}`)
    throw new ConfigError(
      `${cloud} needs its SDK, which is not installed. Install it beside Sluice, with --global if Sluice is: ` +
        `npm install ${specs.join(' ')}`,
    )
  }
}
