import { NeedsAttentionError } from '../../core/errors.ts'
import { type ReplayResult, replayLetters } from '../../operations/letters/replay.ts'
import { interruptible } from '../long-work.ts'
import { plural, printResult } from '../wording.ts'
import { describeGroups } from './groups.ts'
import { type DlqOptions, nothingFound, withCount, withQuery } from './session.ts'

type Options = DlqOptions & { writerSchema?: string; transform?: string; bypassParser?: boolean; yes?: boolean }

export async function dlqReplay(options: Options): Promise<void> {
  const { writerSchema, transform, bypassParser, yes: apply } = options
  await withQuery(options, async (config, query) => {
    const result = await interruptible(config, query.log, (signal) =>
      withCount('Tried', (onProgress) =>
        replayLetters(config, { ...query, writerSchema, transform, bypassParser, apply, signal, onProgress }),
      ),
    )
    printResult(result, options.json, () => (result.matched === 0 ? [nothingFound(config, query)] : describe(result)))
    if (apply && result.failed > 0)
      throw new NeedsAttentionError(`${plural(result.failed, 'letter')} failed again, and stayed with one more attempt`)
  })
}

function describe(result: ReplayResult): string[] {
  const { applied, matched, landed, failed, skipped, untried, failures } = result
  const count = (letters: number, done: string, planned: string) =>
    `${letters.toLocaleString('en-US')} ${applied ? done : planned}`
  const parts = [
    count(landed, 'landed', 'would land'),
    count(failed, 'failed again', 'would fail again'),
    skipped > 0 && count(skipped, 'skipped as tombstones', 'would be skipped as tombstones'),
    untried > 0 && count(untried, 'left alone by the transform', 'would be left alone by the transform'),
  ]
  return [
    `Of ${plural(matched, 'letter')}, ${parts.filter(Boolean).join(', ')}.`,
    ...describeGroups(failures),
    ...(applied ? [] : ['', 'This was a preview, and nothing has changed. To replay, add --yes.']),
  ]
}
