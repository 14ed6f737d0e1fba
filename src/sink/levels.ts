import { isAhead, sleep } from '../core/clock.ts'
import { messageOf } from '../core/errors.ts'
import { jsonBytes, readJson } from '../store/json.ts'
import type { Store } from '../store/store.ts'
import { LEVELS_FOLDER, levelsPath } from '../table/side-paths.ts'
import type { SinkOptions } from './options.ts'

const LOOK_INTERVAL = 1000
/** A note is renewed after a third of this, so that of a process that died soon counts no more. */
const NOTE_LIFETIME = 60_000

interface Note {
  expiresAt: number
  levels: [topic: string, level: number][]
}

/** The fair-queue levels of a table's topics: for each, the worst among its readers. One that is absent is at 0. */
export async function readLevels(state: Store, now = Date.now()): Promise<Map<string, number>> {
  const worst = new Map<string, number>()
  for (const { path } of await state.list(LEVELS_FOLDER)) {
    const note = await readJson<Note>(state, path)
    if (!Array.isArray(note?.levels) || note.expiresAt < now || isAhead(note.expiresAt - NOTE_LIFETIME, now)) continue
    for (const [topic, level] of note.levels) worst.set(topic, Math.max(level, worst.get(topic) ?? 0))
  }
  return worst
}

/** Tells other processes which of a writer's topics are below the best level. While none is, it does nothing. */
export class LevelNotes {
  /** Resolves once no note is left, which the signal brings about. */
  done: Promise<void> = Promise.resolve()
  private readonly topics = new Set<string>()
  private readonly path: string

  /** @param slot tells this writer from the dataset's others, and is one of a bounded set of names */
  constructor(
    slot: string,
    private readonly options: SinkOptions,
    private readonly signal: AbortSignal,
  ) {
    this.path = levelsPath(slot)
  }

  /** The topic has had a turn. */
  watch(topic: string): void {
    if (this.signal.aborted) return
    const wasIdle = this.topics.size === 0
    this.topics.add(topic)
    if (wasIdle) this.done = this.done.then(() => this.run())
  }

  private async run(): Promise<void> {
    const { clock, state, log, capacity } = this.options
    const { topics, signal, path } = this
    let noted = { text: '[]', at: 0 }
    while (topics.size > 0) {
      await sleep(clock, LOOK_INTERVAL, signal)
      try {
        for (const topic of topics) if (signal.aborted || capacity.turns.levelOf(topic) === 0) topics.delete(topic)
        const levels: Note['levels'] = [...topics].map((topic) => [topic, capacity.turns.levelOf(topic)])
        const next = { text: JSON.stringify(levels), at: clock.now() }
        if (next.text === noted.text && (levels.length === 0 || Math.abs(next.at - noted.at) < NOTE_LIFETIME / 3))
          continue
        noted = next
        if (levels.length === 0) await state.delete(path)
        else await state.put(path, [jsonBytes({ expiresAt: next.at + NOTE_LIFETIME, levels })])
      } catch (error) {
        log.debug({ error: messageOf(error) }, "could not note the topics' levels")
      }
    }
  }
}
