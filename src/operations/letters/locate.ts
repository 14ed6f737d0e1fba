import { within } from '../../core/concurrency.ts'
import { NonRecoverableEventError } from '../../core/errors.ts'
import { isFileTopic } from '../../core/source.ts'
import { LIMITS } from '../../engine/limits.ts'
import type { Frame } from '../../formats/format.ts'
import { valueFraming } from '../../formats/framing.ts'
import { GivenFraming } from '../../formats/replay-framings.ts'
import { NOTHING, SKIPPED, type WriterSchema } from '../../formats/writer-schema.ts'
import type { LetterRun } from '../../letters/read.ts'
import { slicesOfLetters } from '../../letters/slices.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import { parserName, type SinkOptions } from '../../sink/options.ts'

/** A plugin that hangs may be why there is a letter. */
const PARSER_SECONDS = 10

/** A letter's value, with the schema that a replay would find for it. Rejects if the registry cannot tell. */
export async function locateValue(
  run: LetterRun,
  letter: StoredLetter,
  sink: SinkOptions,
  given?: WriterSchema,
): Promise<{ writer: WriterSchema; frame: Frame } | { problem: string }> {
  const { rows, clock } = sink
  if ((letter.valueBytes ?? 0) > LIMITS.eventBytes) return { problem: 'the value is too large' }
  const [slice] = slicesOfLetters(run, [letter])
  // Nothing lands from here, so a file's record is read as it is unless the plugin takes it.
  const parser = isFileTopic(run.topic) && !rows.parser?.parseFileRecord ? undefined : rows.parser
  const framing = given ? new GivenFraming(given, rows) : valueFraming({ ...rows, parser })
  if (framing instanceof GivenFraming) framing.lacksSchema = () => letter.lacksSchema
  const locating = rows.resolver.locate(framing, slice, run.epoch)
  const found = await (parser && !given ? within(PARSER_SECONDS * 1000, locating, () => undefined, clock) : locating)
  if (!found) return { problem: `${parserName(sink)} has not answered for ${PARSER_SECONDS} s` }
  if (found instanceof NonRecoverableEventError) return { problem: found.message }
  if (found === SKIPPED) return { problem: `${parserName(sink)} skips the event` }
  return found === NOTHING ? { problem: 'the value is null' } : { writer: found, frame: framing.frame }
}
