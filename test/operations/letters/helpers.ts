import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import avro from 'avsc'
import { expect, onTestFinished } from 'vitest'
import { audit } from '../../../src/operations/audit/audit.ts'
import { REC, recLake } from '../../sink/helpers.ts'
import { framed } from '../../support/lake.ts'

const MAIN = resolve('dist/cli/main.js')
const type = avro.Type.forSchema(REC)

export const LOST_ID = 77
export const bare = (id, msg = null) => type.toBuffer({ id, msg })
/** A good event whose schema the registry has lost. */
export const lost = (id, msg = null) => framed(LOST_ID, bare(id, msg))

/** Starts the real command in the lake's folder. Strings are split at spaces; an array holds whole words. */
export function start(lake, ...words) {
  const args = words.flatMap((each) => (Array.isArray(each) ? each : each.split(' ')))
  return watch(spawn(process.execPath, [MAIN, ...args], { cwd: lake.folder }))
}

/** Has a shell run a command as Sluice has printed it. */
export function paste(lake, command: string) {
  lake.file('sluice.json', lake.json)
  const script = `sluice() { exec "$0" "$MAIN" "$@"; }; ${command}`
  return watch(spawn('sh', ['-c', script, process.execPath], { cwd: lake.folder, env: { ...process.env, MAIN } })).done
}

function watch(child) {
  onTestFinished(() => void child.kill('SIGKILL'))
  const done = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]).then(
    ([out, err, [status]]) => ({ status, out, err }),
  )
  return { child, done }
}

export function withDlq(lake) {
  let written = ''
  const dlq = (...words) => {
    // Written only if it has changed, as an earlier command may be reading it.
    if (written !== JSON.stringify(lake.json)) lake.file('sluice.json', lake.json)
    written = JSON.stringify(lake.json)
    return start(lake, 'dlq', ...words).done
  }
  return Object.assign(lake, {
    dlq,
    async dlqJson(...words) {
      const { out, err } = await dlq(...words, '--json')
      expect(out, err).not.toBe('')
      return JSON.parse(out)
    },
    /** The fix for the events that `lost` makes. */
    restoreSchema() {
      lake.json.datasets[0].schemaOverrides = { [LOST_ID]: lake.file('rec.avsc', REC) }
    },
    async audit() {
      const report = await audit(lake.config())
      expect(report, JSON.stringify(report)).toMatchObject({ ok: true })
      return report.datasets[0]
    },
  })
}

export const dlqLake = async (options = {}) => withDlq(await recLake(options))

export const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort()

/** The files that hold these bytes, raw or as a letter has them. */
export const copiesOf = (bytes: Buffer, folder) =>
  filesUnder(folder).filter((file) =>
    [bytes, bytes.toString('base64')].some((form) => readFileSync(file).includes(form)),
  )
