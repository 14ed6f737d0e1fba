import { createHash } from 'node:crypto'
import { StoreError } from '../core/errors.ts'

/** Returns the path if it names something below a store's root. Paths also come from logs that others wrote. */
export function checkPath(path: string): string {
  if (/(^|\/)\.{0,2}(\/|$)|[\\\0]/.test(path))
    throw new StoreError(`${JSON.stringify(path)} is not a path inside the store`)
  return path
}

/** What the paths of all objects below a folder start with. */
export function prefixOf(folder: string): string {
  return folder === '' ? '' : `${checkPath(folder.replace(/\/$/, ''))}/`
}

/** Whether a table's log names a file by a whole address, not from the table's folder. */
export const isAbsolute = (path: string) => /^(\/|[a-z][a-z\d+.-]*:\/)/i.test(path)

/** One spelling for each place. It takes addresses that are not escaped. */
export const canonical = (location: string) =>
  location
    .replace(/^file:\/+/, '/')
    .replace(/^s3[an]:/, 's3:')
    .replace(/\/+$/, '')

/** A file's path in a folder; or, if it lies elsewhere, its whole address. */
export function pathWithin(folder: string, address: string): string {
  const [file, root] = [canonical(address), `${canonical(folder)}/`]
  return file.startsWith(root) ? file.slice(root.length) : file
}

export const pathsOf = (files: { path: string }[]) => files.map(({ path }) => path)

export const byPath = (a: { path: string }, b: { path: string }) => (a.path < b.path ? -1 : 1)

// Two of these and a `=` fit the 255 bytes that file systems allow a name.
const LONGEST_SEGMENT = 120

/** Any text as one harmless folder name. Long text is shortened and ends in its hash, so this cannot be undone. */
export function escapeSegment(text: string): string {
  const escaped = text.replace(/^\.|[^\w.-]+/g, (run) =>
    Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'),
  )
  if (escaped.length <= LONGEST_SEGMENT) return escaped
  const hash = createHash('sha256').update(text).digest('hex').slice(0, 16)
  return `${escaped.slice(0, LONGEST_SEGMENT - hash.length - 1).replace(/%.*/, '')}-${hash}`
}
