import { hash } from 'node:crypto'

/** What a file that has never run here is taken to need. Those known to be quicker come before it. */
const UNKNOWN_MILLIS = 3000

const foldersOf = (path) =>
  path
    .replace(/^(src|test)\//, '')
    .split('/')
    .slice(0, -1)

/** How many folders a test shares with a changed file, as test/ mirrors src/. */
function nearness(test, changed) {
  if (test === changed) return Number.MAX_SAFE_INTEGER
  const [ours, theirs] = [foldersOf(test), foldersOf(changed)]
  const apart = ours.findIndex((folder, at) => folder !== theirs[at])
  return apart < 0 ? ours.length : apart
}

/**
 * Compares test files: those that failed come first, then those nearest to a change, then the quickest.
 * @param changed the paths of the files that differ from the last commit
 * @param results by path, each test file's `millis` and `hasFailed` in its last run
 */
export function byUrgency(changed, results) {
  const rankOf = (test) => {
    const { millis = UNKNOWN_MILLIS, hasFailed = false } = results[test] ?? {}
    const nearest = changed.reduce((most, each) => Math.max(most, nearness(test, each)), 0)
    // Equals are shuffled, so that a first run samples every folder.
    return [-hasFailed, -nearest, millis, hash('sha1', test, 'buffer').readUInt32BE()]
  }
  return (a, b) => {
    const other = rankOf(b)
    return rankOf(a).reduce((order, value, at) => order || value - other[at], 0)
  }
}
