import { randomUUID } from 'node:crypto'
import { commandLine } from '../core/command-line.ts'
import { Mutex } from '../core/concurrency.ts'
import { NeedsAttentionError, SluiceError } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import { isFileTopic } from '../core/source.ts'
import { jsonBytes } from '../store/json.ts'
import { type ReserveUse, type Store, type StoredObject, withReserve } from '../store/store.ts'
import type { Change } from './change.ts'
import { DEAD_LETTERS_PROPERTY, ERASED_MARK, LEDGER_MARK, SOURCE_MARK } from './marks.ts'
import { finishMigration, MIGRATE, migrate, outboxesOf } from './side-migration.ts'
import {
  ATTEMPTS_FOLDER,
  COMMIT_COPIES_FOLDER,
  FORMAT_1_LETTERS,
  HINT_PATH,
  LEVELS_FOLDER,
  proposalPath,
  SLUICE_FOLDER,
  WAITING_FOLDER,
} from './side-paths.ts'
import {
  asStateId,
  becomeOwner,
  type Inspect,
  inFormat1,
  isUntouched,
  listStates,
  mayUse,
  naming,
  ownerOf,
  type StatefulTable,
  stateAt,
  stateIdOf,
} from './side-place.ts'

// Side state is all that Sluice keeps for a table beside its rows and its log: letters, outboxes, file claims, tasks,
// attempts and more. It is under the store's `_sluice/`, where other engines' vacuums and the table's readers do not go.
//
// Reading never writes: it goes wherever the state is, which in format 1 is the table's folder. Before a process first
// writes, it claims the state:
//
// - A table that Sluice has yet to commit to gets a proposed id, on which all writers agree through a file in its
//   folder. The first commit names that id.
// - A table in format 1 is migrated (side-migration.ts).
// - If the state's owner is another folder, and the table there names it too, this table is a copy and is migrated to
//   a state of its own. If no table there does, this one has been moved, and becomes the owner.
// - A state that has no owner is missing. That parks the table if it held anything that rows or letters depend on.

interface SideOptions {
  inspect: Inspect
  log: Log
  /** For a preview, whose store forgets what is written: the state stays where it is. */
  dryRun?: boolean
  /** The table is in a catalog, so the folder, with its hint, outlives a table that is dropped. */
  isCataloged?: boolean
}

/**
 * What a request needs. A `write` needs the claim. A `note` may be lost, and must go through although the table cannot
 * be written or the disk is full, as must a `delete`; neither starts a migration from format 1. A request that is made
 * `inCommit` holds the table's lock, and so cannot wait for a claim.
 */
type Access = 'read' | 'write' | 'note' | 'delete' | 'inCommit'

/** The id of a state, or undefined for the table's own folder. */
type Place = string | undefined

const MOST_LOOKS = 20

/** The side state of the table in the folder `name`. It asks the store nothing until it is used. */
export class SideState {
  /** The paths in it are those of side-paths.ts. It can be used before the table exists, or can be read. */
  readonly store: Store = new ForwardingStore(this, '')
  private readonly folder: Store
  private readonly mutex = new Mutex()
  /** The instance that has read the log last. */
  private table: StatefulTable | undefined
  private lastPlace: Place
  /** The state that has been claimed, and whether the table named it then. */
  private claimed: { id: string; wasNamed: boolean } | undefined
  /** The state that was last found to be another table's. */
  private foreign: string | undefined
  /** A hint that the log has not borne out. */
  private falseHint: string | undefined

  constructor(
    private readonly root: Store,
    private readonly name: string,
    private readonly options?: SideOptions,
  ) {
    this.folder = name ? root.child(name) : root
  }

  /** The table calls this when it has read its log, or has found the log damaged. */
  follow(table: StatefulTable): void {
    this.table = table
  }

  /** The table calls this before each commit, outside its lock, and commits what it returns. */
  async admit(table: StatefulTable, change: Change): Promise<Change> {
    this.follow(table)
    // The table itself refuses such a commit, unless it is the one that mends the table.
    if (!this.mayMove || change.operation === MIGRATE || table.writeRefusal()) return change
    const id = await this.claimOnce(table)
    const holds = () => (isUntouched(table) || stateIdOf(table) === id) && (change.holds?.() ?? true)
    return naming(table, id, { ...change, holds })
  }

  /**
   * Makes the state fit to be written, as the first write would, and looks afresh whose it is. It leaves a table alone
   * to which Sluice has yet to commit.
   */
  async claim(): Promise<void> {
    const table = this.mayMove && (await this.knownTable())
    if (!table || isUntouched(table)) return
    this.claimed = undefined
    await this.claimOnce(table)
  }

  /** Why the state that the table names cannot be used, if all of it or an outbox is missing. This only reads. */
  async loss(): Promise<NeedsAttentionError | undefined> {
    const table = this.options && (await this.knownTable())
    const id = table && stateIdOf(table)
    if (!id) return undefined
    const state = stateAt(this.root, id)
    if (!(await ownerOf(state))) return this.lossOf(table, id)
    for (const path of outboxesOf(table)) {
      if (await state.getRange(path, 0, 1)) continue
      // It is deleted once its mark has moved on.
      await table.refresh()
      if (stateIdOf(table) === id && outboxesOf(table).includes(path)) return missingOutbox(`${state.url}/${path}`)
    }
    return undefined
  }

  /** Begins what is missing anew, so that the table can be written again. A lost outbox counts as delivered. */
  async acceptLoss(): Promise<void> {
    const table = await this.knownTable()
    const state = stateAt(this.root, stateIdOf(table) as string)
    for (const path of outboxesOf(table)) await state.putIfAbsent(path, jsonBytes([]))
    await becomeOwner(state, this.name)
  }

  /** A folder of the state in one place. Without a place, in that which is known without asking the store. */
  folderAt(folder: string, place = this.placeNow): Store {
    return place ? stateAt(this.root, place).child(folder) : inFormat1(this.folder, folder)
  }

  get placeNow(): Place {
    return this.options && ((this.table && stateIdOf(this.table)) ?? this.lastPlace)
  }

  /** Makes a request where the state is. */
  async request<Result>(access: Access, make: (place: Place) => Promise<Result>): Promise<Result | undefined> {
    if (!this.options) return make(undefined)
    const place = await (access === 'read' || !this.mayMove ? this.locate() : this.placeToWrite(access))
    this.lastPlace = place
    if (access === 'inCommit' && place && place === this.foreign) return undefined
    const result = await make(place)
    return access === 'read' && !place && (await this.hasLeftFolder()) ? this.request(access, make) : result
  }

  private get mayMove(): boolean {
    return !!this.options && !this.options.dryRun
  }

  private inspect(name = this.name): Promise<StatefulTable> {
    return (this.options as SideOptions).inspect(name)
  }

  private async knownTable(): Promise<StatefulTable> {
    if (this.table) return this.table
    const table = await this.inspect()
    this.table ??= table
    return this.table
  }

  /** Where the state is. This only reads. */
  async locate(): Promise<Place> {
    // The hint spares a second reading of the log to those who ask before they open the table.
    const hint = this.table || this.options?.isCataloged ? undefined : await this.readId(HINT_PATH)
    if (hint) return hint
    const table = await this.knownTable()
    const id = stateIdOf(table)
    if (id) return id
    if (isUntouched(table)) return this.locateProposed()
    return table.isDamaged ? this.locateWithoutLog() : undefined
  }

  /** A proposal that the hint does not confirm may have come after a first commit which this process has not seen. */
  private async locateProposed(): Promise<Place> {
    const proposed = await this.readId(proposalPath(this.name))
    if (!proposed || proposed === (await this.readId(HINT_PATH))) return proposed
    return stateIdOf(await this.inspect()) ?? proposed
  }

  /** After another engine's vacuum, only the states themselves tell which is this folder's. */
  private async locateWithoutLog(): Promise<Place> {
    const hint = await this.readId(HINT_PATH)
    if (hint || (await this.folder.list(SLUICE_FOLDER)).length > 0) return hint
    if (this.lastPlace) return this.lastPlace
    const own = (await listStates(this.root)).filter(({ owner }) => owner?.name === this.name)
    return own.sort((a, b) => (b.owner?.since ?? 0) - (a.owner?.since ?? 0))[0]?.id
  }

  /** Whether another process has migrated the table since its log was read, so that the originals may be gone. */
  private async hasLeftFolder(): Promise<boolean> {
    const hint = await this.readId(HINT_PATH)
    if (!hint || hint === this.falseHint) return false
    const table = await this.inspect()
    if (stateIdOf(table)) this.table = table
    else this.falseHint = hint
    return this.table === table
  }

  private async placeToWrite(access: Exclude<Access, 'read'>): Promise<Place> {
    if (access === 'inCommit') return this.locate()
    if (access === 'write') return this.claimOnce(await this.knownTable())
    const table = await this.knownTable().catch(() => undefined)
    if (!table) return this.readId(HINT_PATH)
    const id = stateIdOf(table)
    if (id && id === this.claimed?.id) return id
    const owner = id && (await ownerOf(stateAt(this.root, id)))
    const needsClaim = owner ? owner.name !== this.name : access === 'note' && isUntouched(table)
    if (!needsClaim) return this.locate()
    return this.claimOnce(table).catch(async (error) => {
      const place = await this.locate()
      if (place && place === this.foreign) throw error
      return place
    })
  }

  private async claimOnce(table: StatefulTable): Promise<string> {
    const known = async () => {
      const named = stateIdOf(table)
      const { id, wasNamed } = this.claimed ?? {}
      if (!id || wasNamed !== (named !== undefined)) return undefined
      const current = named ?? (isUntouched(table) ? await this.readId(proposalPath(this.name)) : undefined)
      return current === id ? id : undefined
    }
    return (await known()) ?? this.mutex.run(async () => (await known()) ?? this.claimAfresh(table))
  }

  private async claimAfresh(table: StatefulTable): Promise<string> {
    for (let looks = 0; looks < MOST_LOOKS; looks++) {
      const id = await (isUntouched(table) ? this.propose(table) : this.own(table))
      if (!id) continue
      this.claimed = { id, wasNamed: !isUntouched(table) }
      return id
    }
    throw new SluiceError('FENCED', `other writers kept taking the side state of ${this.folder.url}`)
  }

  /** Resolves to nothing if the table has had its first commit meanwhile. */
  private async propose(table: StatefulTable): Promise<string | undefined> {
    const path = proposalPath(this.name)
    await this.folder.putIfAbsent(path, Buffer.from(randomUUID()))
    const stored = await this.folder.get(path)
    // A proposal is deleted after the first commit, so a later one would not be the one that counts.
    await table.refresh()
    if (!stored || !isUntouched(table)) return undefined
    const id = asStateId(stored)
    if (!id) throw new NeedsAttentionError(`${this.folder.url}/${path} is damaged; delete it`)
    await Promise.all([becomeOwner(stateAt(this.root, id), this.name), this.folder.put(HINT_PATH, [stored])])
    return id
  }

  /** Takes one step towards a state that is this table's alone, and resolves to its id once it is. */
  private async own(table: StatefulTable): Promise<string | undefined> {
    const { root, name } = this
    const id = stateIdOf(table)
    const owner = id ? await ownerOf(stateAt(root, id)) : undefined
    const isCopy = id && owner && owner.name !== name && (await mayUse(root, owner.name, id, (at) => this.inspect(at)))
    this.foreign = isCopy ? id : undefined
    await table.refresh()
    if (stateIdOf(table) !== id || isUntouched(table)) return undefined
    const refusal = table.writeRefusal()
    if (refusal) throw refusal
    const external = externalLetters(table)
    if (isCopy && external)
      throw new NeedsAttentionError(
        `${this.folder.url} is a copy of ${root.child(owner.name).url}, and each would delete the other's letters at ` +
          `${external}: move one of the two out of the store`,
      )
    if (!id || isCopy) {
      this.options?.log.info(
        { table: this.folder.url, copyOf: owner?.name },
        "copying the table's side state to a new place",
      )
      await migrate(table, { root, name })
      return undefined
    }
    if (owner?.name === name) return finishMigration(table, id, { root, name }).then(() => id)
    const loss = owner ? undefined : this.lossOf(table, id)
    if (loss) throw loss
    await becomeOwner(stateAt(root, id), name, owner)
    return undefined
  }

  /** Tasks, attempts and the rest can begin afresh. */
  private lossOf(table: StatefulTable, id: string): NeedsAttentionError | undefined {
    const held = Object.entries({
      letters: !externalLetters(table) && [...table.marks(LEDGER_MARK)].length > 0,
      outboxes: outboxesOf(table).length > 0,
      'file claims': [...table.marks(SOURCE_MARK)].some(([key]) => isFileTopic(decodeURIComponent(key.split('/')[2]))),
      'offsets of erased events': table.mark(ERASED_MARK) !== undefined,
    }).flatMap(([what, isHeld]) => (isHeld ? what : []))
    if (held.length === 0) return undefined
    return new NeedsAttentionError(
      `${stateAt(this.root, id).url} is missing, which holds the ${held.join(' and ')} of ${this.folder.url}: copy it ` +
        'there from a backup or from the store that the table was in, and resume; or give it up',
      { remedy: commandLine`dlq accept-loss` },
    )
  }

  private async readId(path: string): Promise<string | undefined> {
    return asStateId(await this.folder.get(path))
  }
}

export const missingOutbox = (url: string) =>
  new NeedsAttentionError(`${url} is missing, and it lists rows that may not have reached their tables`, {
    remedy: commandLine`dlq accept-loss`,
  })

/** The URL at which the table keeps its letters, if they are not in its state. */
function externalLetters({ properties: { [DEAD_LETTERS_PROPERTY]: place } }: StatefulTable): string | undefined {
  return place === FORMAT_1_LETTERS ? undefined : place
}

/** A folder of a table's state, wherever that is at the time of each request. */
class ForwardingStore implements Store {
  private target: { place: Place; store: Store } | undefined

  constructor(
    private readonly state: SideState,
    private readonly folder: string,
    private readonly use?: ReserveUse,
  ) {}

  get url(): string {
    return this.at(this.state.placeNow).url
  }

  get(path: string) {
    return this.forward('read', (store) => store.get(path))
  }

  getRange(path: string, start: number, end: number) {
    return this.forward('read', (store) => store.getRange(path, start, end))
  }

  list(folder: string, after?: string) {
    return this.forward('read', (store) => store.list(folder, after))
  }

  async *listPages(folder: string): AsyncIterable<StoredObject[]> {
    yield this.list(folder)
  }

  listFolders(folder: string) {
    return this.forward('read', (store) => store.listFolders(folder))
  }

  listTemporary() {
    return this.forward('read', async (store) => (await store.listTemporary?.()) ?? [])
  }

  put(path: string, chunks: readonly Uint8Array[]) {
    return this.forward(this.accessTo(path, 'write'), (store) => store.put(path, chunks))
  }

  putIfAbsent(path: string, bytes: Uint8Array) {
    return this.forward('write', (store) => store.putIfAbsent(path, bytes))
  }

  upload(path: string) {
    return this.forward('write', (store) => store.upload(path))
  }

  delete(path: string) {
    return this.forward(this.accessTo(path, 'delete'), (store) => store.delete(path))
  }

  probe() {
    return this.forward('read', (store) => store.probe())
  }

  child(folder: string): Store {
    return new ForwardingStore(this.state, this.folder ? `${this.folder}/${folder}` : folder, this.use)
  }

  withReserve(use: ReserveUse): Store {
    return new ForwardingStore(this.state, this.folder, use)
  }

  private accessTo(path: string, access: 'write' | 'delete'): Access {
    const [top] = (this.folder || path).split('/')
    if (top === COMMIT_COPIES_FOLDER || top === WAITING_FOLDER) return 'inCommit'
    return access === 'write' && (top === ATTEMPTS_FOLDER || top === LEVELS_FOLDER) ? 'note' : access
  }

  /** Only a put or a delete within a commit is ever left undone, and those give nothing anyway. */
  private forward<Result>(access: Access, make: (store: Store) => Promise<Result>): Promise<Result> {
    return this.state.request(access, (place) => make(this.at(place))) as Promise<Result>
  }

  /** A local store remembers which of its folders are durable, so it is kept. */
  private at(place: Place): Store {
    if (!this.target || this.target.place !== place) {
      const store = this.state.folderAt(this.folder, place)
      this.target = { place, store: this.use ? withReserve(store, this.use) : store }
    }
    return this.target.store
  }
}
