import { discardFiles } from '../store/discard.ts'
import type { StoredFile } from '../table/change.ts'
import type { Pending } from '../table/commit.ts'
import { LETTER_LIST_MARK, ledgerKey } from '../table/marks.ts'
import type { Change } from '../table/table.ts'
import { LargeLetter } from './large-letter.ts'
import { largeContent } from './large-line.ts'
import {
  type FileContent,
  type Ledger,
  type LetterTotals,
  type ListEntry,
  letterPath,
  newFileNumber,
  newList,
  noTotals,
  type Progress,
  type StoredLetterFile,
  writeFile,
} from './ledger.ts'
import type { FileGroup, LetterIndex } from './letter-index.ts'
import { LetterLines } from './lines.ts'
import type { StoredLetter } from './stored-letter.ts'

/** Why a letter is no longer one, or the line that takes its place. */
export type Fate = keyof LetterTotals | { line: string }

/** An entry of the new letter list, in the making. */
interface Draft extends Omit<ListEntry, 'files'> {
  files: Set<string>
}

/** One commit's copy-on-write change to the letters. Its files count for nothing until the letter list mark moves. */
export class Rewrite implements Pending {
  /** What the new letter list says of the latest named revision. */
  progress: Progress | undefined
  private readonly drafts = new Map<string, Draft>()
  private open: { draft: Draft; lines: LetterLines } | undefined
  /** The group that may share a file with the one replaced last. Any other would overlap a file that stays. */
  private adjacent: FileGroup | undefined
  private position = 0
  private writing: Promise<void> = Promise.resolve()
  private readonly written: string[] = []
  private readonly sideFiles: StoredFile[] = []
  private oldestStamp = Infinity

  constructor(readonly index: LetterIndex) {
    this.progress = index.progress
  }

  get isEmpty(): boolean {
    return this.drafts.size === 0
  }

  /**
   * Copies the letters of `group`, one of the partition's `groups`. Each of `chosen` meets the fate at its index, and
   * stays as it is if there is none. Groups come in order.
   */
  async replace(
    { ledger, groups, group }: { ledger: Ledger; groups: FileGroup[]; group: FileGroup },
    letters: StoredLetter[],
    chosen: StoredLetter[],
    fates: (Fate | undefined)[],
  ): Promise<void> {
    const draft = this.draftOf(ledger, () => groups.flatMap(({ files }) => files))
    if (group !== this.adjacent) await this.closeFile()
    this.position = groups.indexOf(group, this.position)
    this.adjacent = groups[this.position + 1]
    for (const { path } of group.files) draft.files.delete(path)
    draft.totals[group.epoch] ??= noTotals()
    const totals = draft.totals[group.epoch]
    let next = 0
    for (const letter of letters) {
      const fate = letter === chosen[next] ? fates[next++] : undefined
      if (typeof fate === 'string') {
        totals[fate]++
        continue
      }
      if (letter instanceof LargeLetter) {
        await this.closeFile()
        await this.addFile(draft, await largeContent(group.epoch, letter.offset, () => letter.printed(fate?.line)))
        continue
      }
      const line = `${fate?.line ?? letter.line}\n`
      if (this.open && !this.open.lines.takes(group.epoch, line)) await this.closeFile()
      this.open ??= { draft, lines: new LetterLines(group.epoch) }
      this.open.lines.add(letter.offset, line)
    }
  }

  /** Has these be all of the partition's files. Returns its totals, for the caller to account for the others. */
  keepOnly(ledger: Ledger, files: StoredLetterFile[]): ListEntry['totals'] {
    return this.draftOf(ledger, () => files).totals
  }

  /** Adds files that are written already to the partition's, which are in `groups`. It follows all calls of `replace`. */
  adopt(ledger: Ledger, groups: FileGroup[], paths: string[]): void {
    for (const path of paths) this.draftOf(ledger, () => groups.flatMap(({ files }) => files)).files.add(path)
  }

  /** Makes the new files and their letter list durable, and returns their part of the commit. */
  async prepare(): Promise<Change> {
    if (this.isEmpty) return { marks: [] }
    const { index } = this
    await this.closeFile()
    await this.writing
    const entries = new Map(index.entries)
    for (const [key, draft] of this.drafts) entries.set(key, { ...draft, files: [...draft.files] })
    const list = { partitions: [...entries.values()], progress: this.progress }
    const { number, bytes, path } = newList(list, this.stamp())
    await this.write(path, [bytes])
    return {
      sideFiles: this.sideFiles,
      oldestStamp: this.oldestStamp,
      marks: [{ key: LETTER_LIST_MARK, expect: index.listNumber, next: number }],
    }
  }

  /** Whatever cannot be deleted now is left to the next sweep. */
  async discard(): Promise<void> {
    await this.writing.catch(() => {})
    await discardFiles(this.index.store, this.written)
  }

  private draftOf(ledger: Ledger, live: () => StoredLetterFile[]): Draft {
    const key = ledgerKey(ledger)
    let draft = this.drafts.get(key)
    if (!draft) {
      const { topic, partition, newest } = ledger
      const files = new Set(live().map(({ path }) => path))
      draft = {
        topic,
        partition,
        folded: newest,
        files,
        totals: structuredClone(this.index.entries.get(key)?.totals ?? {}),
      }
      this.drafts.set(key, draft)
      this.position = 0
    }
    return draft
  }

  private async closeFile(): Promise<void> {
    if (!this.open) return
    const { draft, lines } = this.open
    this.open = undefined
    await this.addFile(draft, lines.content())
  }

  /** One file is on its way to the store while the next is filled. */
  private async addFile(draft: Draft, { chunks, ...content }: FileContent): Promise<void> {
    const path = letterPath(draft, { ...content, stamp: this.stamp(), number: newFileNumber(), previous: 0 })
    draft.files.add(path)
    await this.writing
    this.writing = this.write(path, chunks())
    this.writing.catch(() => {})
  }

  private async write(path: string, chunks: ReturnType<FileContent['chunks']>): Promise<void> {
    this.written.push(path)
    this.sideFiles.push(await writeFile(this.index.store, path, chunks))
  }

  private stamp(): number {
    const stamp = this.index.table.stamp()
    this.oldestStamp = Math.min(this.oldestStamp, stamp)
    return stamp
  }
}
