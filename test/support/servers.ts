import { canStartLocalS3 } from '../../sandbox/local-s3.mjs'
import { hasCatalogTools } from './catalog-tools.ts'
import { hasPython } from './python.ts'

/** What the benchmarks and the soak need. */
export const ALL_SERVERS = {
  isThere: process.platform === 'linux' && hasPython && hasCatalogTools && (await canStartLocalS3()),
  named: 'Linux, Python 3.10, Java 17, Maven and micromamba',
}
