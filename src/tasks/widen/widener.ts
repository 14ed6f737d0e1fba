import { MAINTENANCE_DEFAULTS } from '../../config/schema/dataset.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { mergeSchemas } from '../../engine/merge.ts'
import type { StructType } from '../../engine/types.ts'
import { type Retyping, retype, WHEN_NEEDED } from '../../engine/widening.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { Widener, WideningPreview } from '../../sink/rows/widener.ts'
import { LAYOUT_MARK } from '../../table/marks.ts'
import type { Table } from '../../table/table.ts'
import { bytesOf } from '../rewrite/report.ts'
import { Submitter, TaskCancelled } from '../submitter.ts'
import { widenKind } from './kind.ts'
import { keepsFiles } from './layout.ts'

/** Widens a dataset's tables as its events need, each time in a task that any daemon takes up if this process dies. */
export class TaskWidener implements Widener {
  private readonly maxBytes: number | undefined
  private readonly stopping = new AbortController()
  /** These three are by the table's URL. */
  private readonly running = new Map<string, Promise<void>>()
  private readonly sizes = new Map<string, { version: number; bytes: number }>()
  /** Why widenings have failed since the layout last changed, by their changes. */
  private readonly failures = new Map<string, { layout: number | undefined; reasons: Map<string, string> }>()

  /** @param signal in place of `stop` */
  constructor(
    private readonly dataset: Dataset,
    private readonly signal?: AbortSignal,
  ) {
    const { maintenance } = dataset.config
    this.maxBytes = ((maintenance || MAINTENANCE_DEFAULTS).widen || undefined)?.maxBytes
  }

  refusal(table: Table, changes: string, retyping: Retyping = WHEN_NEEDED, wider?: StructType): string | undefined {
    if (this.dataset.config.schema !== undefined) return 'the dataset is pinned'
    if (retyping > WHEN_NEEDED) return 'that would break queries'
    if (this.maxBytes === undefined) return 'maintenance.widen is off'
    if (this.sizeOf(table) > this.maxBytes && !(wider && keepsFiles(table, wider)))
      return 'the table is larger than maintenance.widen.maxBytes'
    return this.failuresOf(table).get(changes)
  }

  rewrite(table: Table, changes: string, from: StructType, wider: StructType): Promise<void> {
    const { url } = table.store
    const running =
      this.running.get(url) ?? this.run(table, changes, from, wider).finally(() => this.running.delete(url))
    this.running.set(url, running)
    return running
  }

  preview(): WideningPreview {
    return { refusal: this.refusal.bind(this), schemas: new Map() }
  }

  /** Leaves the tasks that are under way to others. */
  async stop(): Promise<void> {
    this.stopping.abort()
    await Promise.allSettled(this.running.values())
  }

  private async run(table: Table, changes: string, from: StructType, wider: StructType): Promise<void> {
    const { dataset } = this
    const { widenParameters } = await import('./widen.ts')
    const parameters = widenParameters(from, retype(from, wider).schema)
    await table.refresh()
    if (!parameters || this.refusal(table, changes, WHEN_NEEDED, wider) || !(await this.hasColumns(table, from))) return
    const target = (await dataset.recordTables()).find(({ store }) => store.url === table.store.url) ?? dataset
    const failures = this.failuresOf(table)
    dataset.lake.log.info({ table: table.store.url }, `events wait while the table is widened: ${changes}`)
    try {
      const request = {
        kind: widenKind,
        parameters,
        signal: this.signal ?? this.stopping.signal,
        isShared: true,
      } as const
      await new Submitter(dataset.lake).run(target, request)
    } catch (error) {
      if (!(error instanceof NeedsAttentionError || error instanceof TaskCancelled)) throw error
      failures.set(changes, error instanceof TaskCancelled ? 'its widening was cancelled' : 'its widening has failed')
      const { reason, remedy } = error
      const message = 'the table keeps its types, and events that do not fit them go to the failure policy'
      dataset.lake.log.error({ table: table.store.url, reason, remedy }, message)
    }
    await table.refresh()
  }

  /** A replay has yet to commit the rows that brought them. False if the table has other types by now. */
  private async hasColumns(table: Table, schema: StructType): Promise<boolean> {
    const merged = table.schema ? mergeSchemas(table.schema, schema) : schema
    if (!merged || merged === table.schema) return merged !== null
    const home = this.dataset.isByRecord ? await this.dataset.open() : undefined
    return (await table.commit({ operation: 'ADD COLUMNS', schema, home, marks: [] })) === 'landed'
  }

  private sizeOf(table: Table): number {
    const known = this.sizes.get(table.store.url)
    const size = known?.version === table.version ? known : { version: table.version, bytes: bytesOf(table) }
    this.sizes.set(table.store.url, size)
    return size.bytes
  }

  private failuresOf(table: Table): Map<string, string> {
    const layout = table.mark(LAYOUT_MARK)
    const known = this.failures.get(table.store.url)
    const failures = known && known.layout === layout ? known : { layout, reasons: new Map() }
    this.failures.set(table.store.url, failures)
    return failures.reasons
  }
}
