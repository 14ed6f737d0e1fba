import { messageOf } from '../../core/errors.ts'
import { isFileTopic } from '../../core/source.ts'
import { LIMITS } from '../../engine/limits.ts'
import type { DecodedFields } from '../../formats/format.ts'
import { valueFraming } from '../../formats/framing.ts'
import { decodeFields, describeAvro, lacksSchema } from '../../formats/legacy.ts'
import { GivenFraming } from '../../formats/replay-framings.ts'
import { NOTHING, WriterSchema } from '../../formats/writer-schema.ts'
import type { LetterRun } from '../../letters/read.ts'
import { slicesOfLetters } from '../../letters/slices.ts'
import type { RowOptions } from '../../sink/rows/row-writer.ts'

export interface DecodedLetter extends DecodedFields {
  /** The schema that the value was read with. */
  schema?: { id: string; name: string }
  /** Why it was not read at all. */
  problem?: string
}

export const notDecoded = (problem: string): DecodedLetter => ({ fields: [], isCut: false, isWhole: false, problem })

/** Reads the value of the run's first letter, with the schema that a replay would find for it. Never rejects. */
export async function decodeLetter(run: LetterRun, rows: RowOptions, given?: WriterSchema): Promise<DecodedLetter> {
  const [letter] = run.letters
  if ((letter.valueBytes ?? 0) > LIMITS.eventBytes) return notDecoded('the value is too large')
  const [slice] = slicesOfLetters(run, [letter])
  // Nothing lands from here, so a file's record is shown as it is unless the plugin takes it.
  const parser = isFileTopic(run.topic) && !rows.parser?.parseFileRecord ? undefined : rows.parser
  const framing = given ? new GivenFraming(given, !!rows.writerSchema) : valueFraming({ ...rows, parser })
  if (framing instanceof GivenFraming) framing.lacksSchema = () => lacksSchema(letter)
  try {
    for (;;) {
      const found = framing.locate(slice, 0, run.epoch)
      if (found === NOTHING) return notDecoded('the value is null')
      if (found instanceof WriterSchema) {
        return { schema: { id: found.id, name: describeAvro(found.type) }, ...decodeFields(found.type, framing.frame) }
      }
      if (found.reason === 'failed') throw found.cause
      const cause = await (found.reason === 'parse'
        ? found.done
        : rows.resolver.resolve(found.ref, slice, 0, undefined))
      if (cause) throw cause
    }
  } catch (error) {
    return notDecoded(messageOf(error))
  }
}
