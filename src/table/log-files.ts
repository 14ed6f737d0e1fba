import { readJson } from '../store/json.ts'
import type { Store } from '../store/store.ts'

export const LOG_FOLDER = '_delta_log'
export const HINT_PATH = `${LOG_FOLDER}/_last_checkpoint`

/** Sorts just before every log file of this version. */
export const versionPrefix = (version: number) => `${LOG_FOLDER}/${String(version).padStart(20, '0')}`
export const commitPath = (version: number) => `${versionPrefix(version)}.json`
export const checkpointPath = (version: number) => `${versionPrefix(version)}.checkpoint.parquet`

/** NaN if the path is not in the log, or names no version. */
export const versionOf = (path: string) => Number(/^_delta_log\/(\d{20})\./.exec(path)?.[1])
export const isCommit = (path: string) => path === commitPath(versionOf(path))

export interface LogListing {
  /** The newest version that has a commit or a checkpoint, or -1. */
  latest: number
  /** The newest checkpoint that has all its parts. */
  checkpoint?: { version: number; paths: string[] }
  /** A V2 checkpoint that is newer than that one. */
  v2Checkpoint?: string
}

const LOG_FILE =
  /^_delta_log\/(\d{20})\.(?:(json)|checkpoint\.(?:\d{10}\.(\d{10})\.)?parquet|(checkpoint\.[\w-]{36}\.\w+))$/

export async function listLog(store: Store, from: number): Promise<LogListing> {
  return summarizeLog(await store.list(LOG_FOLDER, versionPrefix(from)))
}

/** Takes files of the log's folder, sorted by path. */
export function summarizeLog(files: { path: string }[]): LogListing {
  const listing: LogListing = { latest: -1 }
  const partsSeen = new Map<string, string[]>()
  for (const { path } of files) {
    const [, digits, commit, parts = '1', v2] = LOG_FILE.exec(path) ?? []
    if (!digits) continue
    const version = Number(digits)
    listing.latest = version
    if (v2 && listing.checkpoint?.version !== version) listing.v2Checkpoint = path
    if (commit || v2) continue
    const paths = [...(partsSeen.get(`${version}/${parts}`) ?? []), path]
    partsSeen.set(`${version}/${parts}`, paths)
    if (paths.length === Number(parts)) {
      listing.checkpoint = { version, paths }
      listing.v2Checkpoint = undefined
    }
  }
  return listing
}

/** The version that `_last_checkpoint` names, or 0. It is only a hint, so one that cannot be parsed is none. */
export async function readHint(store: Store): Promise<number> {
  const version = (await readJson<{ version: number }>(store, HINT_PATH))?.version ?? 0
  return Number.isSafeInteger(version) && version > 0 ? version : 0
}
