import type { CurrentConfig } from '../../config/load.ts'
import { sleep } from '../../core/clock.ts'
import { type Compression, loadCompressor } from '../../core/codecs/compress.ts'
import { NeedsAttentionError, SluiceError } from '../../core/errors.ts'
import { collectGarbage } from '../../core/garbage.ts'
import type { Log } from '../../core/log.ts'
import { sumOf } from '../../core/sum.ts'
import { DEFAULT_PREFIX } from '../../engine/added-columns.ts'
import { discardFiles } from '../../store/discard.ts'
import { pathsOf } from '../../store/paths.ts'
import { addedPrefixOf, prefixProperties } from '../../table/added-prefix.ts'
import {
  alteredAt,
  appliedVersion,
  applying,
  currentSettings,
  isMidMerge,
  settingsRefusal,
} from '../../table/applied.ts'
import { asFenced, FencedError, retryFenced } from '../../table/commit.ts'
import { nextOfParity, sameLayout } from '../../table/layout-marks.ts'
import { LAYOUT_MARK, MERGE_CHECKED_MARK, MERGE_STEP_MARK } from '../../table/marks.ts'
import type { Change, DataFile, RowDeletion, Table } from '../../table/table.ts'
import { pacer } from '../pacing.ts'
import type { RewriteTools } from '../rewrite/files.ts'
import { copyWithout } from '../rows/copy-rows.ts'
import { ChangeTable, type Reading, readingOf, UnreadableRows } from './change-table.ts'
import { followColumns } from './columns.ts'
import { NewRows } from './new-rows.ts'
import { placeholderMarks } from './placeholders.ts'
import { Projection } from './projection.ts'
import { ReadGroups } from './reach.ts'
import { type Context, resolve } from './resolution.ts'
import { currentShape } from './shape.ts'
import { isRescanCheaper, STEP_MEMORY, type Step, stepsOf, workSince } from './steps.ts'

export interface MergeOptions {
  config: CurrentConfig & { compression: Compression }
  /** Both are refreshed as need be, and the current table must have been read first. */
  log: Table
  current: Table
  logger: Log
  /** For remedies. */
  dataset: string
  signal?: AbortSignal
  /** Awaited between units of work. */
  turn?(): void | Promise<void>
  /** What one step may hold. */
  memory?: number
  /** Is told what each step is reckoned to hold. */
  onHeld?(bytes: number): void
  /** Works every key's row out anew, whatever the table says that it holds. */
  rescan?: boolean
  /** Is asked after each commit that ends with a version of the log. */
  isEnough?(): boolean
}

interface MergeResult {
  commits: number
  /** How many rows of the log it has taken up. */
  changes: number
}

/** A merge that has lost to another leaves that one to finish, unless it stands still for so long. */
const PATIENCE = 60_000
const POLL = 100
const LARGE_STEP = 32 << 20

/** Brings a current table up to its log's version. Any process may do so at any time: table/applied.ts has the protocol. */
export async function mergeCurrent(options: MergeOptions): Promise<MergeResult> {
  const merge = new Merge(options, await toolsOf(options))
  await retryFenced(options.current, () => merge.attempt().catch(asFenced))
  return merge.result
}

async function toolsOf({ config, log, logger, dataset, turn, signal = new AbortController().signal }: MergeOptions) {
  const compressor = await loadCompressor(config.compression)
  const addedPrefix = addedPrefixOf(log) ?? DEFAULT_PREFIX
  return { compressor, pace: pacer({ turn, signal }), signal, log: logger, dataset, addedPrefix }
}

class Merge {
  readonly result: MergeResult = { commits: 0, changes: 0 }
  private readonly current: Table
  private attempts = 0
  private needsRescan: boolean
  /** The step mark as this merge last saw or left it. */
  private count: number | undefined
  /** The version of the current table up to which other engines' commits have been looked for. */
  private checked = -1

  constructor(
    private readonly options: MergeOptions,
    private readonly tools: RewriteTools,
  ) {
    this.current = options.current
    this.needsRescan = options.rescan ?? false
  }

  /** Plans from the tables as they are now. */
  async attempt(): Promise<'done'> {
    const { current, options } = this
    if (this.attempts++ > 0) await this.awaitRival()
    const reading = readingOf(options.config, options.log, this.tools.pace)
    const log = new ChangeTable(options.log, 'log', reading)
    try {
      await this.run(log, reading)
      return 'done'
    } catch (error) {
      if (!(error instanceof UnreadableRows)) throw error
      const { table, path } = error
      await table.refresh()
      if (table.files.has(path)) throw new NeedsAttentionError(error.message)
      // History has let go of it; otherwise it has only just been replaced.
      if (table !== current && !log.files.has(path)) this.needsRescan = true
      throw new FencedError()
    }
  }

  private async run(log: ChangeTable, reading: Reading): Promise<void> {
    const { current, options } = this
    const { config, memory = STEP_MEMORY } = options
    const applied = appliedVersion(current, log.table)
    const wasCutShort = isMidMerge(current)
    this.count = current.mark(MERGE_STEP_MARK)
    this.checked = current.version
    const refusal = settingsRefusal(current, config)
    if (refusal) throw refusal
    if (!current.schema && log.files.size === 0) return
    if ((await alteredAt(current)) !== undefined) {
      options.logger.warn({ table: current.store.url }, 'another engine has changed rows, so they are worked out anew')
      this.needsRescan = true
    }
    if (applied >= log.version && !this.needsRescan) return

    const shape = currentShape(config, log.tree)
    const own = this.ownPart(log, undefined, wasCutShort)
    const followed = await followColumns(current, shape.schema, own, this.tools)
    if (followed === 'fenced') throw new FencedError()
    if (followed === 'landed') this.landed(own)

    const rows = new ChangeTable(current, 'current', reading)
    const pending = await workSince(log, rows, this.needsRescan ? -1 : applied)
    const { work, isRescan } = isRescanCheaper(pending.work, log, rows) ? await workSince(log, rows, -1) : pending
    const mayBeAhead = wasCutShort || (isRescan && applied >= 0)
    const context = { ...reading, log, groups: await log.groupsOf(), read: new ReadGroups(), mayBeAhead }
    const projection = new Projection(shape, log)
    for await (const step of stepsOf(log, work, memory)) {
      options.onHeld?.(step.bytes)
      await this.apply(step, context, projection)
      // Or its arrays would still lie beside those of the next step, or of the next batch.
      if (step.bytes >= LARGE_STEP) await collectGarbage()
      if (step.version !== undefined && options.isEnough?.()) return
    }
  }

  private async apply(step: Step, context: Context, projection: Projection): Promise<void> {
    const { current, options, tools } = this
    const look = () => new ChangeTable(current, 'current', context)
    const layout = sameLayout(current)
    const before = look()
    const resolution = await resolve(context, before, step)
    const placeholders = await placeholderMarks(resolution, before)
    // Debezium's rows lie a level deeper in the log, so their pages differ.
    const copiesPages = options.config.changes === 'upsert' && options.config.deletes === 'vectors'
    const { files, unwanted } = await new NewRows(current, projection, resolution, copiesPages, tools).write()
    for (let isFirst = true; ; isFirst = false) {
      const own = this.ownPart(context.log, step.version)
      let removal: Pick<Change, 'remove' | 'deleteRows'> & { add: DataFile[] }
      try {
        if (!isFirst) await resolution.oldRows.locate(look())
        removal = await this.removal(await resolution.oldRows.deletions(resolution.keeps))
        tools.signal.throwIfAborted()
      } catch (error) {
        await files.discard()
        throw error
      }
      const { version } = current
      const add = [...files.sealed, ...removal.add]
      removal.deleteRows?.push(...unwanted)
      const outcome = await current.commit({
        ...own,
        ...removal,
        operation: 'MERGE',
        add,
        marks: [...own.marks, ...placeholders, layout],
      })
      if (outcome === 'landed') {
        this.landed(own)
        break
      }
      await discardFiles(current.store, pathsOf(removal.add))
      // After a compaction, the rows that go have only moved.
      const hasMoved = current.version > version || isFirst
      if (hasMoved && current.mark(MERGE_STEP_MARK) === this.count && current.mark(LAYOUT_MARK) === layout.expect)
        continue
      await files.discard()
      throw new FencedError()
    }
    this.result.changes += sumOf(step.added, ({ rows }) => rows)
  }

  private async removal(deletions: RowDeletion[]) {
    const { current, options, tools } = this
    if (options.config.deletes === 'vectors') return { add: [], deleteRows: deletions }
    const add: DataFile[] = []
    for (const { path, positions } of deletions) {
      const copy = await copyWithout(current, path, positions, { ...options.config, pace: tools.pace }).catch(
        async (error) => {
          await discardFiles(current.store, pathsOf(add))
          throw error instanceof SluiceError || tools.signal.aborted ? error : new UnreadableRows(current, path, error)
        },
      )
      add.push(...copy)
    }
    return { add, remove: deletions.map(({ path, was = {} }) => ({ path, was })) }
  }

  /** What each of this merge's commits holds. */
  private ownPart(log: ChangeTable, version: number | undefined, isMidway = version === undefined): Change {
    const { current, options, tools } = this
    const { home, marks } = applying(current, log.table, version)
    marks.push({ key: MERGE_STEP_MARK, expect: this.count, next: nextOfParity(this.count, isMidway) })
    if (version !== undefined)
      marks.push({ key: MERGE_CHECKED_MARK, expect: current.mark(MERGE_CHECKED_MARK), next: this.checked })
    const properties = { ...prefixProperties(tools.addedPrefix), ...currentSettings(options.config) }
    return { home, marks, properties }
  }

  private landed({ marks }: Change): void {
    this.count = marks.find(({ key }) => key === MERGE_STEP_MARK)?.next
    this.result.commits++
  }

  /** Two merges that each began anew whenever the other had landed a step might never end. */
  private async awaitRival(): Promise<void> {
    const { current, options, tools } = this
    await current.refresh()
    const isRecent = () => current.clock.now() - (current.markTime(MERGE_STEP_MARK) ?? Infinity) < PATIENCE
    const isRivals = () => isMidMerge(current) && current.mark(MERGE_STEP_MARK) !== this.count && isRecent()
    for (let seen: number | undefined, waited = 0; isRivals() && waited < PATIENCE; waited += POLL) {
      if (current.mark(MERGE_STEP_MARK) !== seen) [seen, waited] = [current.mark(MERGE_STEP_MARK), 0]
      await sleep(current.clock, POLL, tools.signal)
      await current.refresh()
    }
    await options.log.refresh()
  }
}
