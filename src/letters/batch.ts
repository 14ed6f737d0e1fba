import { forEachLimited, Mutex } from '../core/concurrency.ts'
import type { NonRecoverableEventError } from '../core/errors.ts'
import type { Event } from '../core/event.ts'
import type { FailedAttempt } from '../core/policy.ts'
import type { PartitionName } from '../core/source.ts'
import type { Store } from '../store/store.ts'
import type { StoredFile } from '../table/change.ts'
import type { Pending } from '../table/commit.ts'
import { ledgerKey } from '../table/marks.ts'
import type { Change, MarkChange, Table } from '../table/table.ts'
import { LetterEncoder } from './encoder.ts'
import { isLarge, LargeLine } from './large-line.ts'
import { letterPath, newFileNumber, writeFile } from './ledger.ts'
import { LetterLines } from './lines.ts'
import { letterStore, noteProposedId } from './location.ts'

const PARALLEL_WRITES = 16

interface Chain extends PartitionName {
  /** The files still to write, oldest first. */
  unsynced: (LetterLines | LargeLine)[]
  /** The one among them that takes further letters. */
  open?: LetterLines
  move?: Required<MarkChange>
  /** Of the files that have been written. */
  paths: string[]
}

/** The letters of one commit. Their files count for nothing until that commit moves the ledgers to them. */
export class LetterBatch implements Pending {
  /** The bytes held in memory until the next `sync`. */
  pendingBytes = 0
  oldestStamp: number | undefined
  /** The files that have been synced. */
  private readonly sideFiles: StoredFile[] = []
  private readonly encoder = new LetterEncoder()
  private readonly topics = new Map<string, Map<number, Chain>>()
  private readonly chains: Chain[] = []
  private readonly mutex = new Mutex()
  private readonly tableId: string

  constructor(
    private readonly table: Table,
    private readonly letters: Store,
    private readonly properties: Record<string, string> = {},
  ) {
    this.tableId = table.id
  }

  /** @param external the store that `deadLetters.url` names */
  static begin(table: Table, external?: Store): LetterBatch {
    const { store, properties } = letterStore(table, external)
    return new LetterBatch(table, store, properties)
  }

  /** The caller adds each event once. */
  add(event: Event, cause: NonRecoverableEventError, attempts: readonly FailedAttempt[]): void {
    const chain = this.chainOf(event)
    if (isLarge(event)) {
      const large = new LargeLine(event, this.encoder.around(event, cause, attempts))
      chain.open = undefined
      chain.unsynced.push(large)
      this.pendingBytes += large.size
      return
    }
    const line = this.encoder.encode(event, cause, attempts)
    if (!chain.open?.takes(event.epoch, line)) {
      chain.open = new LetterLines(event.epoch)
      chain.unsynced.push(chain.open)
    }
    this.pendingBytes += chain.open.add(Number(event.offset), line)
  }

  /** Makes the letters added so far durable. It may be called again, also after it failed. */
  sync(): Promise<void> {
    return this.mutex.run(async () => {
      if (this.pendingBytes > 0) await noteProposedId(this.table, this.letters)
      await forEachLimited(this.chains, PARALLEL_WRITES, (chain) => this.extend(chain))
    })
  }

  /** The letters are kept under the table's id, so the commit is fenced if a rival has created the table since. */
  async prepare(): Promise<Change> {
    await this.sync()
    const { tableId, sideFiles, oldestStamp } = this
    const properties = oldestStamp === undefined ? {} : this.properties
    return { tableId, marks: this.marks(), sideFiles, oldestStamp, properties }
  }

  /** The partition's files, for the commit's letter list to name. Its ledger then stays where it is. */
  async handOver({ topic, partition }: PartitionName): Promise<string[]> {
    await this.sync()
    const chain = this.topics.get(topic)?.get(partition)
    if (chain) chain.move = undefined
    return chain?.paths ?? []
  }

  marks(): Required<MarkChange>[] {
    if (this.pendingBytes > 0) throw new Error('dead letters were added but not synced, so a commit would lose them')
    return this.chains.flatMap(({ move }) => move ?? [])
  }

  private chainOf({ topic, partition }: PartitionName): Chain {
    let chain = this.topics.get(topic)?.get(partition)
    if (!chain) {
      chain = { topic, partition, unsynced: [], paths: [] }
      this.topics.set(topic, (this.topics.get(topic) ?? new Map()).set(partition, chain))
      this.chains.push(chain)
    }
    return chain
  }

  private async extend(chain: Chain): Promise<void> {
    const key = ledgerKey(chain)
    chain.open = undefined
    for (const lines of [...chain.unsynced]) {
      const expect = chain.move ? chain.move.expect : this.table.mark(key)
      const { chunks, ...content } = await lines.content()
      // Each try takes a new number, so whatever a failed one left behind stays out of the chain.
      const link = { stamp: this.table.stamp(), number: newFileNumber(), previous: chain.move?.next ?? expect ?? 0 }
      const path = letterPath(chain, { ...link, ...content })
      this.sideFiles.push(await writeFile(this.letters, path, chunks()))
      chain.paths.push(path)
      chain.move = { key, expect, next: link.number }
      chain.unsynced.shift()
      if (lines instanceof LetterLines) lines.recycle()
      this.pendingBytes -= lines.size
      this.oldestStamp = Math.min(this.oldestStamp ?? Infinity, link.stamp)
    }
  }
}
