import { printable } from '../../core/printable.ts'
import { LargeLetter } from '../../letters/large-letter.ts'
import type { Letter } from '../../letters/letter.ts'
import { checkFilter } from '../../operations/letters/list.ts'
import { resolveQuery } from '../../operations/letters/resolve-query.ts'
import { letterRuns } from '../../operations/letters/runs.ts'
import { printLines } from '../terminal.ts'
import { type DlqOptions, nothingFound, withQuery } from './session.ts'

export async function dlqList({ limit = Infinity, ...options }: DlqOptions & { limit?: number }): Promise<void> {
  await withQuery(options, async (config, written) => {
    const query = await resolveQuery(config, written)
    await checkFilter(config, query)
    async function* lines() {
      let count = 0
      for await (const { letters } of letterRuns(config, query)) {
        for (const letter of letters) {
          if (count++ === limit) return
          if (!options.json) yield describe(letter.parse())
          else yield letter instanceof LargeLetter ? letter.chunks() : letter.line
        }
      }
      if (count === 0 && !options.json) process.stderr.write(`${printable(nothingFound(config, query))}\n`)
    }
    await printLines(lines())
  })
}

function describe({ id, timestamp, cause }: Letter): string {
  const schema = `schema ${cause.schemaId ?? '-'}`
  const fault = cause.path ? `${cause.path}: ${cause.message}` : cause.message
  return [id.padEnd(20), (timestamp ?? '-').padEnd(24), cause.code.padEnd(15), schema.padEnd(10), fault].join('  ')
}
