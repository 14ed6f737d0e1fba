import { randomUUID } from 'node:crypto'
import { type Clock, sleep } from '../core/clock.ts'
import { messageOf } from '../core/errors.ts'
import type { Log } from '../core/log.ts'
import type { Store } from '../store/store.ts'
import { WAITING_FOLDER } from './side-paths.ts'

/** A commit asks for the right of way once this many others have passed it in this time. */
const PASSED_BY = 3
const PASSING_TIME = 1000
const LOOK_INTERVAL = 1000
/** With commits further apart than this, there is room for anyone, and nobody looks. */
const BUSY_GAP = 2000
const POLL_INTERVAL = 50
/** A note at the head of the line for this long is taken for that of a writer that died. */
const PATIENCE = 5000

/**
 * Keeps quick writers from taking every version before a slow one can. One that keeps being passed leaves a note, and writers
 * of a busy table wait for the notes ahead of them. It decides only who tries when, so its failures fail no commit.
 */
export class RightOfWay {
  private lastLook: { at: number; version: number } | undefined
  private commits = 0
  private note: string | undefined
  private noting: Promise<void> = Promise.resolve()
  private cancelWatch = () => {}

  constructor(
    private readonly table: { readonly store: Store; readonly state: Store; readonly version: number },
    private readonly options: { clock: Clock; log: Log },
  ) {}

  /** Runs a commit. It is watched by the clock, as a slow writer may never read far enough to try at all. */
  async during<T>(commit: () => Promise<T>): Promise<T> {
    if (this.commits++ === 0) this.watch()
    try {
      return await commit()
    } finally {
      const { note } = this
      this.note = undefined
      this.cancelWatch()
      if (--this.commits > 0) this.watch()
      if (note) await this.noting.then(() => this.table.state.delete(note)).catch(this.ignore)
    }
  }

  /** Call before each try. */
  async giveWay(): Promise<void> {
    const at = this.options.clock.now()
    const { version } = this.table
    this.lastLook ??= { at, version }
    // The clock may have been set back.
    const elapsed = Math.abs(at - this.lastLook.at)
    if (!this.note && elapsed < LOOK_INTERVAL) return
    if (this.note || (version - this.lastLook.version) * BUSY_GAP >= elapsed) await this.waitInLine().catch(this.ignore)
    this.lastLook = { at: this.options.clock.now(), version }
  }

  /** The note is written again as long as others pass, in case one of them has run out of patience. */
  private watch(since = this.options.clock.now(), from = this.table.version): void {
    this.cancelWatch = this.options.clock.after(PASSING_TIME, () => {
      const { state, version } = this.table
      if (version - from < PASSED_BY) return this.watch(since, from)
      const note = this.note ?? `${WAITING_FOLDER}/${Math.floor(since)}-${randomUUID()}.note`
      this.note = note
      this.noting = this.noting.then(() => state.put(note, [])).catch(this.ignore)
      this.watch(since)
    })
  }

  private async waitInLine(): Promise<void> {
    const { clock } = this.options
    const own = this.note
    let ahead = (await this.notes()).filter((note) => !own || note < own)
    for (let since = clock.now(); ahead.length > 0; ) {
      const [head] = ahead
      if (clock.now() - since >= PATIENCE) await this.table.state.delete(head)
      else await sleep(clock, POLL_INTERVAL)
      const left = new Set(await this.notes())
      ahead = ahead.filter((note) => left.has(note))
      if (ahead[0] !== head) since = clock.now()
    }
  }

  private async notes(): Promise<string[]> {
    const paths = (await this.table.state.list(WAITING_FOLDER)).map(({ path }) => path)
    return paths.filter((path) => path.endsWith('.note')).sort()
  }

  private readonly ignore = (error: unknown) =>
    this.options.log.debug(
      { table: this.table.store.url, error: messageOf(error) },
      'could not take turns at the commit',
    )
}
