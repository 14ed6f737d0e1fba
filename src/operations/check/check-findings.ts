import { problemOf } from '../../core/errors.ts'

/** What is wrong with a dataset or a table. */
export interface Findings {
  problems: string[]
  /** Commands to paste, for those of the problems that have one. */
  remedies: string[]
}

/** @param about what the problem concerns, unless that is clear */
export function addProblem({ problems, remedies }: Findings, error: unknown, about?: string): void {
  const { reason, remedy } = problemOf(error)
  problems.push(about ? `${about}: ${reason}` : reason)
  if (remedy && !remedies.includes(remedy)) remedies.push(remedy)
}
