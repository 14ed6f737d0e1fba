import { execFile } from 'node:child_process'
import { tmpdir } from 'node:os'
import { resolve } from 'node:path'
import { audit, status, waitThrough } from '../../src/index.ts'
import { runToEnd } from '../../src/sink/finite-run.ts'
import { runPython } from '../support/python.ts'

const MAIN = resolve('dist/cli/main.js')

function run(program, args, options = {}): Promise<{ status: number; out: string; err: string }> {
  return new Promise((done) =>
    execFile(program, args, options, (error, out, err) => done({ status: error?.code ?? 0, out, err })),
  )
}

/** Runs the real command on the lake's config. The words are split at spaces. */
export async function sluice(lake, words: string) {
  const result = await run(process.execPath, [MAIN, '-c', lake.file('sluice.json', lake.json), ...words.split(' ')])
  return { ...result, json: words.includes('--json') && result.out ? JSON.parse(result.out) : undefined }
}

/** Pastes the command that a message suggests into a shell, in a folder without a config. */
export function paste(message: string) {
  const [, command] = /: (sluice .*)$/m.exec(message)
  const env = { ...process.env, NODE: process.execPath, MAIN }
  return run('sh', ['-c', `sluice() { "$NODE" "$MAIN" "$@"; }; ${command}`], { env, cwd: tmpdir() })
}

/** Follows what the audit has printed to mend doubled events, with delta-rs as the other engine. */
export async function mendAsShown(out: string) {
  const deletes = [...out.matchAll(/DELETE FROM delta\.`(.*)` WHERE (.*)/g)].map((match) => match.slice(1))
  await runPython(
    'from deltalake import DeltaTable\nfor table, where in input: DeltaTable(table).delete(where)',
    deletes,
  )
  return paste(out.slice(out.indexOf('To keep one copy')))
}

/** What each of the commands that report health says of a lake whose events have been read. */
export async function healthOf(lake) {
  const [config, broker] = [lake.config(), lake.source]
  const waited = waitThrough(config, { broker, through: Date.now(), timeout: 20_000 })
  return {
    wait: await waited.then(
      () => 'ok',
      ({ name }) => name,
    ),
    status: (await status(config, { broker })).ok,
    audit: (await audit(config)).ok,
  }
}
export const HEALTHY = { wait: 'ok', status: true, audit: true }
export const UNHEALTHY = { wait: 'NeedsAttentionError', status: false, audit: false }

/** Catches up as earlier releases did after a rewind: events land beside their old rows and letters. */
export async function catchUpBesideOldCopies(lake) {
  const options = await lake.at().sinkOptions()
  const run = { rounds: [lake.topic], until: ({ end }) => end, signal: new AbortController().signal }
  await runToEnd(options, run)
}

export const span = (first, last = first) => ({ first: `${first}`, last: `${last}` })

/** Runs Python in which `table` is the lake's table in delta-rs, and `plant(offset, **changes)` appends a row's copy. */
export const deltaRs = (lake, script: string, name?: string) =>
  runPython(
    `import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
table = DeltaTable(input)
def plant(offset, **changes):
    rows = DeltaTable(input).to_pyarrow_table(filters=[("_offset", "=", offset)])
    write_deltalake(input, pa.Table.from_pylist([{**rows.to_pylist()[0], **changes}], rows.schema), mode="append")
${script}`,
    lake.path(name),
  )

/** A time of day, such as `09:50`, on one day in the past. */
export const at = (time: string) => Date.parse(`2026-03-01T${time}Z`)
