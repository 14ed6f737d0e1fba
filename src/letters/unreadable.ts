import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, type Problem, problemOf } from '../core/errors.ts'

/** A letter file or a manifest is missing or damaged. */
export class UnreadableLettersError extends NeedsAttentionError {
  constructor(url: string, state: 'missing' | 'damaged') {
    const what = state === 'missing' ? state : 'damaged: its content does not match the checksum in its name'
    super(`the letter file ${url} is ${what}`, { remedy: commandLine`dlq accept-loss` })
  }
}

/** With one of these, work goes on past what cannot be read. */
export type OnUnreadable = (error: UnreadableLettersError) => void

export const stopAtUnreadable: OnUnreadable = (error) => {
  throw error
}

/** A report of work that has left out what it could not read. */
export interface WithProblems {
  problems?: Problem[]
}

/** A store that has lost all of its letters would otherwise fill the report. */
const MOST_PROBLEMS = 100

export const noteIn =
  (report: WithProblems): OnUnreadable =>
  (error) => {
    const { problems = [] } = report
    if (problems.length < MOST_PROBLEMS && !problems.some(({ reason }) => reason === error.reason))
      report.problems = [...problems, problemOf(error)]
  }
