import { isDeepStrictEqual } from 'node:util'
import { loadCompressor } from '../../core/codecs/compress.ts'
import { SluiceError } from '../../core/errors.ts'
import { sumOf } from '../../core/sum.ts'
import { asFenced, retryFenced } from '../../table/commit.ts'
import { nextLayout } from '../../table/layout-marks.ts'
import { liveFiles, type TableFile } from '../../table/live-files.ts'
import { HORIZON_MARK, LAYOUT_MARK } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import type { TaskRun } from '../kind.ts'
import { pacer } from '../pacing.ts'
import { type NewLayout, type Rewritten, rewriterFor } from './files.ts'
import { Pause } from './pause.ts'
import { noRewrite, type RewriteReport } from './report.ts'

/** Undefined if the table needs no rewrite. It is asked again as the table changes. */
export type Planner = () => NewLayout | undefined

/** After so many rounds of catching up with the writers, they are asked to wait. */
const FREE_ROUNDS = 3
/** Only a writer that knows nothing of pauses keeps it going for so many. */
const MOST_ROUNDS = 100

/**
 * Gives a table a new layout in one commit, while rows go on landing. Until that commit the table is as it was, so a kill
 * leaves only orphans. table/layout-marks.ts has the protocol.
 */
export async function rewriteTable(run: TaskRun<unknown, RewriteReport>, plan: Planner): Promise<RewriteReport> {
  const rewrite = new Rewrite(run, plan)
  try {
    return await retryFenced(run.table, () => rewrite.round().catch(asFenced), MOST_ROUNDS)
  } finally {
    await rewrite.cleanUp()
  }
}

class Rewrite {
  private readonly table: Table
  private readonly pause: Pause
  /** What is ready for the swap, and the layout mark under which it was made. */
  private ready: Rewritten[] = []
  private layoutMark: number | undefined
  private rounds = 0
  private doneFiles = 0

  constructor(
    private readonly run: TaskRun<unknown, RewriteReport>,
    private readonly plan: Planner,
  ) {
    this.table = run.table
    this.pause = new Pause(run)
  }

  /** Rewrites the live files that are left, and tries the swap. */
  async round(): Promise<RewriteReport | 'fenced'> {
    const { table, run, pause } = this
    await table.refresh()
    table.assertWritable()
    if (!table.marksHold(run.marks.step))
      throw new SluiceError('FENCED', 'the work was cancelled, or another process has finished it')
    const needsPause = !run.target.isHome
    if (++this.rounds === 1) await pause.endAbandoned()
    else if (this.rounds > (needsPause ? 1 : FREE_ROUNDS)) await pause.begin()

    const tools = await this.tools()
    await this.dropOutdated()
    const { schema } = table
    const layout = this.plan()
    if (!layout) return noRewrite()
    const rewriter = rewriterFor(table, layout, tools)
    for await (const rewritten of rewriter.rewrite(unhandled(table, this.ready))) {
      this.ready.push(rewritten)
      this.doneFiles += rewritten.inputs.length
      run.onProgress(this.doneFiles)
    }

    await table.refresh()
    const { ready } = this
    const holds = () => isDeepStrictEqual(table.schema, schema) && unhandled(table, ready).length === 0
    if ((needsPause && !pause.isHeld) || !holds()) return 'fenced'
    const removed = ready.flatMap(({ inputs, output }) => (output ? inputs : []))
    const add = ready.flatMap(({ output }) => output?.sealed ?? [])
    const { changes, operation } = layout
    const removedBytes = sumOf(removed, ({ size }) => size)
    const report = { changes, removedFiles: removed.length, removedBytes, addedFiles: add.length }
    await run.record(report)
    run.signal.throwIfAborted()
    const marks = [...run.marks.last, { ...nextLayout(table), expect: this.layoutMark }, ...pause.ending]
    const swap = { ...rewriter.change, operation, isRewrite: true, dataChange: false, add, marks, holds }
    // A commit that rejects may land yet, so its files must stay.
    this.ready = []
    if ((await table.commit({ ...swap, remove: removed.map((was) => ({ path: was.path, was })) })) === 'fenced') {
      this.ready = ready
      return 'fenced'
    }
    run.target.lake.log.info({ table: table.store.url }, `the table's schema has changed: ${changes.join('; ')}`)
    return report
  }

  async cleanUp(): Promise<void> {
    await this.pause.end()
    await discard(this.ready)
  }

  private async tools() {
    const { signal, onStep, target } = this.run
    const { turns } = await target.lake.capacity()
    const turn = async () => {
      await this.pause.renew()
      // While writers wait, there is nobody to give way to.
      if (!this.pause.isHeld) await turns.takeLowest()
      onStep()
    }
    const { compression, addedPrefix } = target.dataset.config
    const compressor = await loadCompressor(compression)
    return {
      compressor,
      pace: pacer({ turn, signal }),
      signal,
      log: target.lake.log,
      dataset: target.name,
      addedPrefix,
    }
  }

  /** What was made of a file that another writer has since removed or deleted rows of is made again, as is what vacuum may have deleted. */
  private async dropOutdated(): Promise<void> {
    const { table, ready } = this
    const horizon = table.mark(HORIZON_MARK) ?? -Infinity
    const isCurrent = ({ inputs, output }: Rewritten) =>
      this.layoutMark === table.mark(LAYOUT_MARK) &&
      inputs.every(
        ({ path, deletes }) => table.files.has(path) && (!output || table.files.get(path)?.deletes === deletes),
      ) &&
      table.takes(output?.sealed ?? []) &&
      !output?.sealed.some(({ stamp }) => stamp <= horizon)
    const outdated = ready.filter((each) => !isCurrent(each))
    this.ready = ready.filter(isCurrent)
    this.layoutMark = table.mark(LAYOUT_MARK)
    await discard(outdated)
  }
}

/** The live files that none of these has dealt with, oldest first. */
function unhandled(table: Table, ready: Rewritten[]): TableFile[] {
  const handled = new Set(ready.flatMap(({ inputs }) => inputs.map(({ path }) => path)))
  return liveFiles(table)
    .filter(({ path }) => !handled.has(path))
    .sort((a, b) => a.modificationTime - b.modificationTime)
}

async function discard(all: Rewritten[]): Promise<void> {
  for (const { output } of all) await output?.discard()
}
