import { setImmediate as pause } from 'node:timers/promises'
import { parse as parseExactly } from 'lossless-json'
import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { DamagedLogError, type LiveFile } from '../table-format.ts'
import { commitPath } from './log-files.ts'

export interface Protocol {
  minReaderVersion: number
  minWriterVersion: number
  readerFeatures?: string[]
  writerFeatures?: string[]
}

export interface Metadata {
  id: string
  name?: string
  description?: string
  format: { provider: string; options?: Record<string, string> }
  schemaString: string
  partitionColumns: string[]
  configuration?: Record<string, string>
  createdTime?: number
}

/** vector-places.ts says what these mean. */
export interface DeletionVector {
  storageType: string
  pathOrInlineDv: string
  offset?: number | null
  sizeInBytes: number
  cardinality: number
}

/** Its `stats` are JSON text. `rows`, `deletedRows` and `deletes` are not in the log: a snapshot derives them. */
export interface AddFile extends LiveFile {
  /** A URI, as the log holds it. */
  path: string
  dataChange: boolean
  tags?: Record<string, string | null>
  deletionVector?: DeletionVector
}

export interface RemoveFile {
  path: string
  dataChange: boolean
  deletionTimestamp?: number
  extendedFileMetadata?: boolean
  partitionValues?: Record<string, string | null>
  size?: number
  deletionVector?: DeletionVector
}

interface Txn {
  appId: string
  /** A bigint only where another engine wrote a value that no number holds. */
  version: number | bigint
  lastUpdated?: number
}

export interface CommitInfo {
  timestamp?: number
  operation?: string
  operationParameters?: Record<string, unknown>
  operationMetrics?: Record<string, unknown>
  engineInfo?: string
  txnId?: string
  /** The commit only adds files, whatever rows the table has. */
  isBlindAppend?: boolean
  sluice?: CommitLink
}

/** What shows that one of Sluice's commits is whole, and that the one before is still there. Early commits lack it. */
interface CommitLink {
  /** How many actions the commit has. */
  actions: number
  /** The version of Sluice's commit before. */
  previous?: number
  /** A person has accepted what earlier commits lost. */
  accepts?: boolean
}

export const ENGINE = 'Sluice'

/** One line of a commit, or one row of a checkpoint. */
export interface Action {
  commitInfo?: CommitInfo
  protocol?: Protocol
  metaData?: Metadata
  txn?: Txn
  add?: AddFile
  remove?: RemoveFile
}

export const LOST_FOLDER_ADVICE =
  'restore its folder from a backup or, if the table was dropped, delete what is left of it'

export class MissingLogFile extends DamagedLogError {
  constructor(tableUrl: string, path: string, reason = 'it is missing') {
    super(tableUrl, path, reason, { remedy: commandLine`repair --yes` })
  }
}

export class V2CheckpointError extends NeedsAttentionError {
  constructor(tableUrl: string, path: string) {
    super(`${tableUrl}/${path} is a V2 checkpoint, which Sluice cannot read: drop the table's v2Checkpoint feature`)
  }
}

export const toLogPath = (path: string) => path.split('/').map(encodeURIComponent).join('/').replaceAll('%3D', '=')
export const fromLogPath = (uri: string) => (uri.includes('%') ? decodeURIComponent(uri) : uri)

const NEWLINE = 0x0a

// Both go line by line, as a commit of thousands of files would be a string of tens of megabytes.
export function encodeCommit(actions: Action[]): Buffer {
  return Buffer.concat(actions.map((action) => Buffer.from(`${JSON.stringify(action)}\n`)))
}

export const decodeCommit = (bytes: Buffer): Action[] => [...actionsIn(bytes)]

function* actionsIn(bytes: Buffer): Generator<Action> {
  let isEmpty = true
  for (let start = 0, number = 1; start < bytes.length; number++) {
    const end = bytes.indexOf(NEWLINE, start) + 1 || bytes.length
    const line = bytes.toString('utf8', start, end)
    start = end
    if (!line.trim()) continue
    isEmpty = false
    yield decodeAction(line, number)
  }
  if (isEmpty) throw new Error('it is empty')
}

function decodeAction(line: string, number: number): Action {
  let action: Action
  try {
    action = JSON.parse(line)
  } catch {
    // The parser's own message would quote the line, and statistics hold values of events.
    throw new Error(`line ${number} is not JSON`)
  }
  checkAction(action)
  if (action.txn && !Number.isSafeInteger(action.txn.version)) {
    action.txn.version = BigInt(String((parseExactly(line) as Action).txn?.version))
  }
  return action
}

/** Throws unless the action has what a snapshot relies on, so that applying it cannot fail halfway. */
export function checkAction(action: Action): void {
  if (typeof action !== 'object' || action === null) throw new Error('an action is not an object')
  const { protocol, metaData, txn, add, remove } = action
  const lacks = (what: string) => new Error(`an action lacks its ${what}`)
  if (protocol && !(protocol.minReaderVersion > 0 && protocol.minWriterVersion > 0)) throw lacks('protocol versions')
  if (metaData && !(metaData.id && Array.isArray(metaData.partitionColumns))) throw lacks('id or partition columns')
  if (metaData && !Array.isArray(JSON.parse(metaData.schemaString).fields)) throw lacks('schema')
  if (txn && (typeof txn.appId !== 'string' || !['number', 'bigint'].includes(typeof txn.version))) {
    throw lacks('appId or version')
  }
  for (const file of [add, remove]) {
    if (file && (typeof file.path !== 'string' || !fromLogPath(file.path))) throw lacks('path')
    if (file?.deletionVector && !isWhole(file.deletionVector)) throw lacks("deletion vector's place or size")
  }
}

const isWhole = ({ storageType, pathOrInlineDv, sizeInBytes, cardinality }: DeletionVector) =>
  ['i', 'u', 'p'].includes(storageType) && typeof pathOrInlineDv === 'string' && sizeInBytes >= 0 && cardinality >= 0

/** A commit as a snapshot takes it. */
export interface LoggedCommit {
  version: number
  info: CommitInfo | undefined
  /** Without the removal of files that the snapshot does not hold. */
  actions: Action[]
  /** How many actions it has in all, and how many of them are removals. */
  size: number
  removals: number
}

const ACTIONS_AT_ONCE = 4096

export const isOwnCommit = ({ info }: LoggedCommit) => info?.engineInfo === ENGINE

/** A commit's actions, a few at a time, so that a very large one neither fills the memory nor holds up heartbeats. */
export async function* decodeInSteps(tableUrl: string, version: number, bytes: Buffer): AsyncGenerator<Action[]> {
  let actions: Action[] = []
  try {
    for (const action of actionsIn(bytes)) {
      if (actions.push(action) < ACTIONS_AT_ONCE) continue
      yield actions
      actions = []
      await pause()
    }
  } catch (error) {
    throw new DamagedLogError(tableUrl, commitPath(version), error, { remedy: commandLine`repair --yes` })
  }
  yield actions
}

export async function parseCommit(tableUrl: string, version: number, bytes: Buffer, isLive: (uri: string) => boolean) {
  const commit: LoggedCommit = { version, info: undefined, actions: [], size: 0, removals: 0 }
  for await (const actions of decodeInSteps(tableUrl, version, bytes)) {
    for (const action of actions) {
      commit.size++
      commit.info ??= action.commitInfo
      if (action.remove) commit.removals++
      if (!action.remove || isLive(action.remove.path)) commit.actions.push(action)
    }
  }
  return commit
}
