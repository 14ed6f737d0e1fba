import { hash } from 'node:crypto'
import { readJson } from '../../store/json.ts'
import type { Store, StoredObject } from '../../store/store.ts'

export const LOG_FOLDER = '_delta_log'
export const HINT_PATH = `${LOG_FOLDER}/_last_checkpoint`

/** Sorts just before every log file of this version. */
export const versionPrefix = (version: number) => `${LOG_FOLDER}/${String(version).padStart(20, '0')}`
export const commitPath = (version: number) => `${versionPrefix(version)}.json`
export const checkpointPath = (version: number) => `${versionPrefix(version)}.checkpoint.parquet`

/** NaN if the path is not in the log, or names no version. */
export const versionOf = (path: string) => Number(/^_delta_log\/(\d{20})\./.exec(path)?.[1])
export const isCommit = (path: string) => path === commitPath(versionOf(path))

export interface Checkpoint {
  version: number
  paths: string[]
}

export interface LogListing {
  /** The first version that was asked for. */
  from: number
  /** The newest version that has a commit or a checkpoint, or -1. */
  latest: number
  /** The size of each commit, by version. */
  commits: Map<number, number>
  /** The classic checkpoints that have all their parts, newest first. */
  checkpoints: Checkpoint[]
  /** A V2 checkpoint that is newer than all of those. */
  v2Checkpoint?: string
}

const LOG_FILE =
  /^_delta_log\/(\d{20})\.(?:(json)|checkpoint\.(?:\d{10}\.(\d{10})\.)?parquet|(checkpoint\.[\w-]{36}\.\w+))$/

export async function listLog(store: Store, from: number): Promise<LogListing> {
  return summarizeLog(await store.list(LOG_FOLDER, versionPrefix(from)), from)
}

/** From the newest checkpoint on, where the hint leads to one. */
export async function listRecentLog(store: Store): Promise<LogListing> {
  const hint = await readHint(store)
  const listing = await listLog(store, hint)
  return hint === 0 || listing.checkpoints.length > 0 ? listing : listLog(store, 0)
}

/** The log's files in order. One that a clock which was ahead dated in the future is as old as the next. */
export async function listDatedLog(store: Store, now: number): Promise<StoredObject[]> {
  const entries = (await store.list(LOG_FOLDER)).filter(({ path }) => versionOf(path) >= 0)
  for (let at = entries.length - 1, next = now; at >= 0; at--) {
    if (entries[at].modifiedAt > now) entries[at] = { ...entries[at], modifiedAt: next }
    if (isCommit(entries[at].path)) next = entries[at].modifiedAt
  }
  return entries
}

/** Takes files of the log's folder, sorted by path. */
export function summarizeLog(files: StoredObject[], from = 0): LogListing {
  const listing: LogListing = { from, latest: -1, commits: new Map(), checkpoints: [] }
  const partsSeen = new Map<string, string[]>()
  for (const { path, size } of files) {
    const [, digits, commit, parts = '1', v2] = LOG_FILE.exec(path) ?? []
    if (!digits) continue
    const version = Number(digits)
    listing.latest = version
    if (commit) listing.commits.set(version, size)
    if (v2 && listing.checkpoints.at(-1)?.version !== version) listing.v2Checkpoint = path
    if (commit || v2) continue
    const paths = [...(partsSeen.get(`${version}/${parts}`) ?? []), path]
    partsSeen.set(`${version}/${parts}`, paths)
    if (paths.length === Number(parts)) {
      listing.checkpoints.push({ version, paths })
      listing.v2Checkpoint = undefined
    }
  }
  listing.checkpoints.reverse()
  return listing
}

/** The version that `_last_checkpoint` names, or 0. It is only a hint, so one that cannot be parsed is none. */
export async function readHint(store: Store): Promise<number> {
  const version = (await readJson<{ version: number }>(store, HINT_PATH))?.version ?? 0
  return Number.isSafeInteger(version) && version > 0 ? version : 0
}

const READS_AT_ONCE = 16
const BYTES_AT_ONCE = 8 << 20

/** The commits of these versions in turn, read a few ahead. Null for one that is not there. */
export async function* readCommits(
  store: Store,
  versions: number[],
  sizes: LogListing['commits'],
  atOnce = READS_AT_ONCE,
): AsyncGenerator<[number, Buffer | null]> {
  for (let next = 0; next < versions.length; ) {
    const some: number[] = []
    for (let bytes = 0; next < versions.length && some.length < atOnce && bytes < BYTES_AT_ONCE; next++) {
      some.push(versions[next])
      bytes += sizes.get(versions[next]) ?? 0
    }
    const commits = await Promise.all(some.map((version) => store.get(commitPath(version))))
    for (const [index, version] of some.entries()) yield [version, commits[index]]
  }
}

export const versionsFrom = (first: number, last: number) =>
  Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => first + index)

/** A commit's fingerprint: it tells the commit from any other, in one small read however large the commit is. */
export interface CommitPrint {
  version: number
  size: number
  /** The hash of its end, which holds its id or the unique name of a file. */
  end: string
}

const END_BYTES = 16 << 10

export const printOf = (version: number, bytes: Buffer): CommitPrint => ({
  version,
  size: bytes.length,
  end: hash('sha1', bytes.subarray(-END_BYTES)),
})

export async function isUnchanged(store: Store, { version, size, end }: CommitPrint): Promise<boolean> {
  const bytes = await store.getRange(commitPath(version), Math.max(0, size - END_BYTES), size + 1)
  return bytes !== null && hash('sha1', bytes) === end
}
