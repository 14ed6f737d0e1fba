import { letterStore } from '../../letters/location.ts'
import { type LetterFilter, readLetterRuns } from '../../letters/read.ts'
import { reviseLetters, type StepOptions } from '../../letters/revise.ts'
import { noteIn } from '../../letters/unreadable.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { Table } from '../../table/table.ts'
import type { Remedies } from './replay-rows.ts'
import { Replayer, type ReplayReport } from './replayer.ts'

export interface TableReplay extends Remedies, StepOptions<ReplayReport> {
  filter: LetterFilter
}

const emptyReplayReport = (): ReplayReport => ({
  matched: 0,
  landed: 0,
  failed: 0,
  skipped: 0,
  untried: 0,
  failures: [],
})

/** Turns the matching letters that now parse into rows. Each step's rows and letters change in one commit. */
export async function replayTable(sink: SinkOptions, options: TableReplay): Promise<ReplayReport> {
  const table = await Table.open(sink.store, sink)
  const replayer = new Replayer(table, sink, options)
  const { maxEvents, maxBytes, maxAge } = sink.batch
  if (sink.rows.openRecordTable) await replayer.open()
  return reviseLetters(
    table,
    letterStore(table, sink.letterStore).store,
    {
      operation: 'REPLAY',
      filter: options.filter,
      skipsUnreadable: true,
      emptyReport: emptyReplayReport(),
      // A transform may throw at the last letter, and must then have changed none.
      step: options.transform ? { bytes: Infinity } : { letters: maxEvents, bytes: maxBytes, age: maxAge },
      judge: (run, report) => replayer.judge(run, report),
      commit: (letters) => replayer.commit(letters),
      rollBack: () => replayer.rollBack(),
    },
    options,
  ).finally(() => replayer.rollBack())
}

/** What `replayTable` would report. The sink's stores must be dry ones. */
export async function previewTable(sink: SinkOptions, options: TableReplay): Promise<ReplayReport> {
  const table = await Table.open(sink.store, sink)
  const replayer = new Replayer(table, { ...sink, rows: { ...sink.rows, compression: 'none' } }, options, true)
  const { store } = letterStore(table, sink.letterStore)
  const report = emptyReplayReport()
  try {
    for await (const run of readLetterRuns(table, store, options.filter, {
      signal: options.signal,
      onUnreadable: noteIn(report),
    })) {
      await replayer.judge(run, report)
      options.onProgress?.(report)
    }
    return report
  } finally {
    await replayer.rollBack()
  }
}
