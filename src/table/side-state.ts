import type { NeedsAttentionError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Store } from '../store/store.ts'
import type { Change } from './change.ts'
import { FORMAT_1_LETTERS, LETTERS_FOLDER, SLUICE_FOLDER } from './side-paths.ts'

/** What side state needs of its table. */
export interface StatefulTable {
  readonly id: string
  readonly version: number
  readonly properties: Record<string, string>
  readonly isDamaged: boolean
  mark(key: string): number | undefined
  marks(prefix: string): Iterable<[string, number]>
  refresh(): Promise<void>
  assertReadable(): void
  assertWritable(): void
  commit(change: Change): Promise<'landed' | 'fenced'>
}

export interface SideOptions {
  /** Reads the table in a folder of the store, as `Table.inspect` does. */
  inspect(name: string): Promise<StatefulTable>
  log: Log
  /** For a preview, whose store forgets what is written: the state stays where it is. */
  dryRun?: boolean
}

/** Where a table's letters, outboxes, file claims, tasks and attempts are. */
export interface SideState {
  /** The paths in it are those of side-paths.ts. It can be used before the table exists, or can be read. */
  readonly store: Store
  /** The table calls this when it has read its log, or has found the log damaged. */
  follow(table: StatefulTable): void
  /** The table calls this before each commit, outside its lock, and commits what it returns. */
  admit(table: StatefulTable, change: Change): Promise<Change>
  /**
   * Makes the state fit to be written, as the first write would, and looks afresh whose it is. It leaves a table alone
   * to which Sluice has yet to commit.
   */
  claim(): Promise<void>
  /** Why the state that the table's marks name cannot be used, if it is missing as a whole. This only reads. */
  loss(): Promise<NeedsAttentionError | undefined>
  /** Begins the missing state anew, so that the table can be written again. */
  acceptLoss(): Promise<void>
}

/** An outbox's number must be above this. */
export const outboxFloor = (_home: StatefulTable) => 0

/** The side state of the table in the folder `name`. It asks the store nothing until it is used. */
export const sideState = (root: Store, name: string, _options: SideOptions) => stateInFolder(root.child(name))

/** For a table that is opened by its folder alone, and so knows no store around it. */
export function stateInFolder(folder: Store): SideState {
  const store = folder.child(SLUICE_FOLDER)
  const child = (name: string) => (name === LETTERS_FOLDER ? folder.child(FORMAT_1_LETTERS) : store.child(name))
  return {
    store: Object.assign(Object.create(store), { child }),
    follow() {},
    admit: async (_, change) => change,
    async claim() {},
    loss: async () => undefined,
    async acceptLoss() {},
  }
}
