import type { Config } from '../../config/load.ts'
import { explain, NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import { checkFilter } from './list.ts'
import { type LetterQuery, UnknownLetterError } from './query.ts'
import type { ResolvedQuery } from './runs.ts'

export interface LetterProblem extends Problem {
  /** The table that keeps the letters. */
  dataset: string
}

/** The tables and letter files that an operation could not read, and went on without. */
export class LeftOut {
  readonly problems: LetterProblem[] = []

  constructor(private readonly query: Pick<LetterQuery, 'onUnreadable'> = {}) {}

  /** An outage or a wrong config ends the operation, unless the caller has asked to hear of such things. */
  readonly onUnreadable = (dataset: string, error: unknown): void => {
    if (!(error instanceof NeedsAttentionError) && !this.query.onUnreadable) throw error
    const problem = { dataset, ...problemOf(error) }
    if (this.problems.some((each) => each.dataset === dataset && each.reason === problem.reason)) return
    this.query.onUnreadable?.(dataset, error)
    this.problems.push(problem)
  }

  /** Takes over the problems of a table's report. */
  add({ name }: ConfiguredTable, problems: Problem[] = []): void {
    for (const { code, reason, remedy } of problems)
      this.onUnreadable(name, new NeedsAttentionError(reason, { code, remedy }))
  }

  /** Leaves the table out if it needs a person's attention. */
  unless<T>({ name }: ConfiguredTable, work: () => Promise<T>): Promise<T | undefined> {
    return work().catch((error) =>
      error instanceof NeedsAttentionError ? void this.onUnreadable(name, error) : Promise.reject(error),
    )
  }

  /** A letter that is not found may be in what was left out. */
  async checkFilter(config: Config, query: ResolvedQuery): Promise<void> {
    await checkFilter(config, query).catch((error) => {
      if (!(error instanceof UnknownLetterError) || this.problems.length === 0) throw error
    })
  }

  /** A caller that does not ask to hear of problems must not take the result for complete. */
  throwUnlessHeard(): void {
    if (!this.query.onUnreadable) throwIfAny(this.problems)
  }
}

const MOST_NAMED = 10

export function throwIfAny(problems: Problem[]): void {
  if (problems.length === 0) return
  const named = problems.slice(0, MOST_NAMED)
  const more = problems.length > MOST_NAMED ? [`and ${problems.length - MOST_NAMED} more`] : []
  const { remedy } = named.at(-1) as Problem
  const lines = named.map((each) => (each.remedy === remedy ? each.reason : explain(each)))
  throw new NeedsAttentionError([...lines, ...more].join('\n'), { remedy })
}
