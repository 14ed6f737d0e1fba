import { type Clock, every } from '../../core/clock.ts'
import { ConfigError, type NonRecoverableEventError, type WithProblems } from '../../core/errors.ts'
import { type Event, eventId } from '../../core/event.ts'
import type { Log } from '../../core/log.ts'
import type { SchemaReference } from '../../core/schema-lookup.ts'
import { type Slice, SPAN, VALUE_LENGTH } from '../../core/slice.ts'
import { LIMITS } from '../../engine/limits.ts'
import { parseSchema } from '../../formats/formats.ts'
import { pluginSchemas, valueFraming } from '../../formats/framing.ts'
import { GivenFraming, JsonFraming, MendedFraming } from '../../formats/replay-framings.ts'
import { schemaOfText } from '../../formats/schema-text.ts'
import { type Known, WriterSchema } from '../../formats/writer-schema.ts'
import type { Dataset } from '../../lake/lake.ts'
import { readAnySchemaFile } from '../../lake/schema-files.ts'
import { type CauseGroup, CauseGroups } from '../../letters/cause-groups.ts'
import { causeJson } from '../../letters/encoder.ts'
import type { LetterFilter } from '../../letters/filter.ts'
import { withBytesOf } from '../../letters/large-letter.ts'
import { noteIn } from '../../letters/letter-index.ts'
import { type LetterRun, readLetterRuns } from '../../letters/read.ts'
import { type Revision, reviseLetters, type StepOptions, type StepRows } from '../../letters/revise.ts'
import type { Fate } from '../../letters/rewrite.ts'
import { slicesOfEvents, slicesOfLetters } from '../../letters/slices.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { parserName, type SinkOptions } from '../../sink/options.ts'
import { type RowSettings, RowWriter } from '../../sink/rows/row-writer.ts'
import type { Need } from '../../sink/rows/tables.ts'
import type { Widener, WideningPreview } from '../../sink/rows/widener.ts'
import { Withheld } from '../../sink/withheld.ts'
import { Adjustments } from '../../table/adjustments.ts'
import { combine } from '../../table/commit.ts'
import type { Table } from '../../table/table.ts'
import { TaskWidener } from '../widen/widener.ts'
import { type Mending, type MendOptions, mend } from './transform.ts'

export interface ReplayCounts {
  /** The letters that the filter found. Each is also counted as one of the others. */
  matched: number
  /** Now rows. */
  landed: number
  /** Still letters, with one more attempt. */
  failed: number
  /** No longer letters, and no rows either: by `skip`, `tombstones`, a parser or the transform. */
  skipped: number
  /** Left as they were, because the transform returned null. */
  untried: number
  /** No longer letters, and no rows either, as rows of their age have expired. Absent if there are none. */
  expired?: number
}

export interface ReplayReport extends ReplayCounts, WithProblems {
  /** Why letters failed this time. */
  failures: CauseGroup[]
}

export interface TableReplay extends Mending, Pick<StepOptions<ReplayReport>, 'signal' | 'id' | 'marks'> {
  writerSchema?: WriterSchema
  /** Reads the values as a dataset without a parser plugin would. */
  bypassParser?: boolean
  filter: LetterFilter
  /** Gets the number of letters tried so far. */
  onProgress?(letters: number): void
}

export const parseWriterSchema = (text: string | undefined, references: SchemaReference[] = []) =>
  text === undefined ? undefined : new WriterSchema(parseSchema({ ...schemaOfText(text), references }))

export const loadWriterSchema = async (file: string | undefined) =>
  file === undefined ? undefined : new WriterSchema(await readAnySchemaFile(file, '--writer-schema'))

const emptyReport = (): ReplayReport => ({ matched: 0, landed: 0, failed: 0, skipped: 0, untried: 0, failures: [] })

/** What a replay needs of a dataset. */
type Replayable = Pick<Dataset, 'sinkOptions' | 'open' | 'letters' | 'isByRecord'>

/** Turns the matching letters that now parse into rows. Each step's rows and letters change in one commit. */
export const replayTable = (dataset: Dataset, options: TableReplay) =>
  replayInto(dataset, options, new TaskWidener(dataset, options.signal))

/** The same, for a table that no lake has opened. */
export async function replayInto(dataset: Replayable, options: TableReplay, widener?: Widener): Promise<ReplayReport> {
  const sink = await dataset.sinkOptions({ forLetters: true })
  const table = await dataset.open(sink.log)
  const replayer = new Replayer(table, { ...sink, rows: { ...sink.rows, widener } }, options)
  const { maxEvents, maxBytes, maxAge } = sink.batch
  if (dataset.isByRecord) await replayer.open()
  const revision: Revision<ReplayReport> = {
    operation: 'REPLAY',
    filter: options.filter,
    skipsUnreadable: true,
    emptyReport: emptyReport(),
    // A transform may throw at the last letter, and must then have changed none.
    step: options.transform ? { bytes: Infinity } : { letters: maxEvents, bytes: maxBytes, age: maxAge },
    judge: (run, report) => replayer.judge(run, report),
    endRows: () => replayer.endRows(),
    rollBack: () => replayer.rollBack(),
  }
  const onProgress = ({ matched }: ReplayReport) => options.onProgress?.(matched)
  try {
    return await reviseLetters(table, await dataset.letters(table), revision, { ...options, onProgress })
  } finally {
    await replayer.rollBack()
  }
}

/**
 * What `replayTable` would report.
 * @param widening in place of what a replay does with columns that are too narrow
 */
export async function previewTable(
  real: Dataset,
  options: TableReplay,
  widening?: WideningPreview,
): Promise<ReplayReport> {
  const { filter, signal } = options
  const dataset = real.with({ dryRun: true })
  const sink = await dataset.sinkOptions({ forLetters: true })
  const table = await dataset.open(sink.log)
  const widener = widening ?? new TaskWidener(dataset).preview()
  const rows = { ...sink.rows, widener, compression: 'none' as const }
  const replayer = new Replayer(table, { ...sink, rows }, options, true)
  const store = await dataset.letters(table)
  const report = emptyReport()
  try {
    for await (const run of readLetterRuns(table, store, filter, { signal, onUnreadable: noteIn(report) })) {
      await replayer.judge(run, report)
      options.onProgress?.(report.matched)
    }
    return report
  } finally {
    await replayer.rollBack()
  }
}

type Outcome = 'replayed' | 'skipped' | NonRecoverableEventError

/** Tells replays from the dataset's other writers. */
const SLOT = 'replay'

/** Offers letters to the writer that the sink uses, and says what becomes of each. */
class Replayer {
  private rows: RowWriter | undefined
  private readonly options: RowSettings
  /** Only with a transform. */
  private readonly mending: (MendOptions & { framing: MendedFraming }) | undefined
  private readonly calls: PluginCalls
  private failures = new CauseGroups()
  private withheld: Withheld | undefined
  /** Those of the open step. */
  private adjustments = new Adjustments()

  constructor(
    private readonly table: Table,
    private readonly sink: SinkOptions,
    private readonly remedies: TableReplay,
    private readonly isPreview = false,
  ) {
    this.options = replayRows(sink.rows, remedies)
    const { resolver, parser } = this.options
    this.mending = remedies.transform && {
      framing: new MendedFraming(valueFraming(this.options)),
      schemas: pluginSchemas(resolver.cache, valueFraming({ ...replayRows(sink.rows, remedies), parser: undefined })),
      resolver,
      hasParser: parser !== undefined && !remedies.bypassParser,
    }
    this.calls = new PluginCalls(sink.clock, sink.log, remedies.signal)
  }

  /** Opening also delivers the rows of a `{record}` dataset whose writer died right after its commit. */
  async open(): Promise<RowWriter> {
    const framing = this.mending?.framing ?? this.options.framing
    this.rows ??= await RowWriter.open(this.table, { ...this.options, framing }, SLOT)
    return this.rows
  }

  async judge(run: LetterRun, report: ReplayReport): Promise<(Fate | undefined)[] | undefined> {
    const { clock, capacity, rows } = this.sink
    checkBypass(rows, this.remedies)
    await capacity.turns.take(run.topic)
    const startedAt = clock.now()
    // A byte past the limit fails as any number would, so only a transform needs more.
    const most = this.remedies.transform ? Infinity : LIMITS.eventBytes + 1
    this.withheld ??= await Withheld.open(this.table)
    const withholding = this.withheld.in(run)
    const reasonOf = ({ offset, timestamp }: StoredLetter) => withholding(offset, timestamp ?? Number.NaN)
    const letters = run.letters.filter((letter) => !reasonOf(letter))
    const offer = () => withBytesOf(letters, () => this.offer({ ...run, letters }), most)
    const { tried, outcomes } = letters.length > 0 ? await this.calls.during(offer) : { tried: [], outcomes: [] }

    if (this.failures.groups !== report.failures) this.failures = new CauseGroups(report.failures)
    const failedAgain = this.failureNoter(run, startedAt)
    let next = 0
    report.matched += run.letters.length
    const fates = run.letters.map((letter) => {
      const reason = reasonOf(letter)
      if (reason) return this.withhold(run, reason, report)
      const outcome = letter === tried[next] ? outcomes[next++] : undefined
      if (typeof outcome === 'object') {
        report.failed++
        return failedAgain(letter, outcome)
      }
      report[outcome === 'replayed' ? 'landed' : (outcome ?? 'untried')]++
      return outcome
    })
    return fates.some(Boolean) ? fates : undefined
  }

  private withhold(run: LetterRun, reason: 'erased' | 'expired', report: ReplayReport): Fate {
    this.adjustments.add(run, reason)
    if (reason === 'expired') {
      report.expired = (report.expired ?? 0) + 1
      this.adjustments.addLapsed()
    } else report.skipped++
    return 'replayed'
  }

  async endRows(): Promise<StepRows> {
    const { log, capacity } = this.sink
    const writer = await this.open()
    const rows = await writer.endBatch()
    writer.release()
    const marks = [...(this.withheld?.guards ?? []), ...this.adjustments.marks(this.table)]
    this.adjustments = new Adjustments()
    return {
      ...rows,
      prepare: async () => combine(await rows.prepare(), { marks }),
      during: (commit) => capacity.memory.rows.during(rows.heldBytes, commit),
      landed: async () => {
        await rows.landed?.()
        log.info({ version: this.table.version, ...rows.count() }, 'replayed')
      },
    }
  }

  /** Drops the rows that are not committed. */
  async rollBack(): Promise<void> {
    const { rows } = this
    this.rows = undefined
    this.withheld = undefined
    this.adjustments = new Adjustments()
    await rows?.discard()
  }

  private async offer(run: LetterRun): Promise<{ tried: StoredLetter[]; outcomes: Outcome[] }> {
    const { tried, slices, known = [] } = await this.prepare(run)
    const { framing } = this.options
    const outcomes: Outcome[] = []
    for (const slice of slices) {
      const first = outcomes.length
      if (framing instanceof GivenFraming) framing.lacksSchema = (index) => tried[first + index].lacksSchema
      if (this.mending) this.mending.framing.knownAt = (index) => known[first + index]
      await this.write(slice, run.epoch, outcomes)
      this.sink.capacity.turns.charge(run.topic, slice.bytes.length)
    }
    return { tried, outcomes }
  }

  private async prepare(
    run: LetterRun,
  ): Promise<{ tried: StoredLetter[]; slices: Slice[]; known?: (Known | undefined)[] }> {
    const { mending } = this
    const { transform, module = '' } = this.remedies
    if (!transform || !mending) return { tried: run.letters, slices: slicesOfLetters(run, run.letters) }
    const name = `the transform ${module}`.trim()
    const tried: StoredLetter[] = []
    const events: Event[] = []
    const known: (Known | undefined)[] = []
    for (const letter of run.letters) {
      const { value: framing } = mending.schemas
      if (framing instanceof GivenFraming) framing.lacksSchema = () => letter.lacksSchema
      const mended = await this.calls.waitFor(name, () => mend(transform, letter, mending))
      if (!mended) continue
      tried.push(letter)
      events.push(mended.event)
      known.push(mended.parsed?.known)
    }
    return { tried, slices: slicesOfEvents(run, events), known }
  }

  private async write(slice: Slice, epoch: number, outcomes: Outcome[]): Promise<void> {
    const rows = await this.open()
    for (let at = 0; at < slice.count; ) {
      const written = await rows.write(slice, at, slice.count, epoch, Infinity)
      const skipped = new Set(written.skipped)
      for (; at < written.at; at++) outcomes.push(skipped.has(at) ? 'skipped' : 'replayed')
      const cause = written.need ? await this.meet(written.need) : written.cause
      if (!cause || (this.remedies.trims && trim(slice, at, cause))) continue
      outcomes.push(cause)
      at++
    }
  }

  private meet(need: Need) {
    return need.waitsFor === 'parser' ? this.calls.waitFor(parserName(this.sink), need) : need()
  }

  private failureNoter({ topic, partition, epoch }: LetterRun, startedAt: number) {
    const { node, clock } = this.sink
    const times = { startedAt: new Date(startedAt).toISOString(), finishedAt: new Date(clock.now()).toISOString() }
    // A letter's cause tells of its own bytes and schema, which a wrong guess at a remedy must not hide.
    const isGuess = Boolean(this.remedies.transform ?? this.remedies.trims ?? this.options.framing)
    let last = { error: '', attempt: '' }
    return (letter: StoredLetter, cause: NonRecoverableEventError): Fate => {
      const { timestamp, offset } = letter
      const keepsCause = isGuess || cause.kind === 'parser-takes-no-files'
      const digest = { cause, count: 1, earliest: timestamp ?? Infinity, latest: timestamp ?? -Infinity }
      const example = () => eventId({ topic, partition, offset: BigInt(offset), epoch })
      this.failures.add(topic, digest, example, keepsCause || this.isPreview ? letter.sharedCause : undefined)
      const error = cause.path ? `${cause.path}: ${cause.message}` : cause.message
      if (error !== last.error || !last.attempt) last = { error, attempt: JSON.stringify({ node, ...times, error }) }
      return { line: letter.failedAgain(last.attempt, keepsCause ? undefined : causeJson(cause)) }
    }
  }
}

/** Ends a value where its last field does. Returns false if bytes that are left over are not why it fails. */
function trim({ spans }: Slice, index: number, { kind, byte }: NonRecoverableEventError): boolean {
  const at = index * SPAN + VALUE_LENGTH
  if (kind !== 'bytes-left-over' || byte === undefined || byte >= spans[at]) return false
  spans[at] = byte
  return true
}

/** Refuses to read letters past a parser plugin, unless a person has asked for just that. */
function checkBypass({ parser }: RowSettings, { writerSchema, readsJson, trims, bypassParser }: TableReplay): void {
  if (!parser || bypassParser) return
  if (trims)
    throw new ConfigError(
      "--transform: builtin:trim cannot cut the bytes that the dataset's parser plugin gives. Mend the plugin and replay " +
        'without this option, or add --bypass-parser to read the values without it',
    )
  if (!writerSchema && !readsJson) return
  throw new ConfigError(
    `${readsJson ? '--transform' : '--writer-schema'}: would read the values without the dataset's parser plugin, so ` +
      'whatever that hides or checks would land as it is. Mend the plugin and replay without this option, or add --bypass-parser',
  )
}

/** How a replay reads its letters. */
function replayRows(rows: RowSettings, { writerSchema, readsJson, bypassParser }: TableReplay): RowSettings {
  if (!writerSchema && !readsJson) return bypassParser ? { ...rows, parser: undefined } : rows
  if (writerSchema && !readsJson) return { ...rows, framing: new GivenFraming(writerSchema, rows) }
  const { pinned } = rows.shape
  const schema = writerSchema ?? rows.writerSchema ?? (pinned && new WriterSchema(pinned.type))
  return { ...rows, takesJson: true, framing: new JsonFraming(rows.resolver, schema) }
}

const FIRST_NOTICE_SECONDS = 10
const LATER_NOTICE_SECONDS = 60

/**
 * Waits for a parser or a transform, one call at a time. A call that hangs is named in the log, and is left behind
 * when the signal aborts. One timer serves all calls, as there is a call for every letter.
 */
class PluginCalls {
  private open: { name: string; seconds: number; reject(reason: unknown): void } | undefined

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Watches the calls that the work makes. */
  async during<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    const { clock, log, signal } = this
    const cancel = every(clock, 1000, () => {
      const { open } = this
      if (open && ++open.seconds % LATER_NOTICE_SECONDS === FIRST_NOTICE_SECONDS)
        log.warn({ seconds: open.seconds, waiting: true }, `the replay waits for ${open.name}`)
    })
    const giveUp = () => this.open?.reject(signal?.reason)
    signal?.addEventListener('abort', giveUp)
    try {
      return await work()
    } finally {
      cancel()
      signal?.removeEventListener('abort', giveUp)
    }
  }

  async waitFor<Result>(name: string, call: () => Promise<Result>): Promise<Result> {
    this.signal?.throwIfAborted()
    try {
      return await new Promise((resolve, reject) => {
        this.open = { name, seconds: 0, reject }
        call().then(resolve, reject)
      })
    } finally {
      this.open = undefined
    }
  }
}
