import type { StoredLetterFile } from './ledger.ts'

// A chain's links are in the names of its files. When one is missing, those before it look like the files of writers
// that never committed, so which of them are live can only be guessed until they are checked against the rows.

/**
 * The files that most likely lie between the one numbered `missing` and `folded`.
 * @param others the folder's files that the chain has not reached
 * @param foldedAt the manifest's stamp, if the partition is in it
 */
export function straysOfChain(others: StoredLetterFile[], missing: number, folded: number, foldedAt = -Infinity) {
  const byNumber = new Map(others.map((file) => [file.number, file]))
  const verdicts = new Map<StoredLetterFile, boolean>()
  function isLikely(file: StoredLetterFile): boolean {
    const line = new Set([file])
    let root = file
    while (!verdicts.has(root) && root.previous !== folded) {
      const before = byNumber.get(root.previous)
      if (!before || line.has(before)) break
      root = before
      line.add(root)
    }
    // A line that ends at no file may lie past a second gap, unless it is old enough to have been rewritten.
    const isPastGap = root.previous !== 0 && root.previous !== missing && root.stamp > foldedAt
    const verdict = verdicts.get(root) ?? (root.previous === folded || isPastGap)
    for (const each of line) verdicts.set(each, verdict)
    return verdict
  }
  const extended = new Set(others.map(({ previous }) => previous))
  const rank = ({ number }: StoredLetterFile) => Number(extended.has(number))
  return others.filter(isLikely).sort((a, b) => rank(b) - rank(a) || newestFirst(a, b))
}

/** A rewritten file is newer than those that it replaces, and a writer newer than the one whose work it has redone. */
export const newestFirst = (a: StoredLetterFile, b: StoredLetterFile) => b.stamp - a.stamp

/** Those of the candidates that share no offset with a file that is certain, or with an earlier candidate. */
export function withoutOverlaps(candidates: StoredLetterFile[], certain: StoredLetterFile[]): StoredLetterFile[] {
  const taken = [...certain]
  for (const file of candidates) {
    if (!taken.some(({ epoch, first, last }) => epoch === file.epoch && first <= file.last && file.first <= last))
      taken.push(file)
  }
  return taken.slice(certain.length)
}
