import { appendFileSync, existsSync, readFileSync } from 'node:fs'

export function addCounts(sums, counts) {
  for (const [name, count] of Object.entries(counts)) sums[name] = (sums[name] ?? 0) + count
  return sums
}

/** A file with a line for each run, so that many short runs add up to a long one. */
export class Tally {
  constructor(file) {
    this.file = file
    const lines = file && existsSync(file) ? readFileSync(file, 'utf8').split('\n') : []
    this.runs = lines.filter((line) => line.trim()).map((line) => JSON.parse(line))
  }

  /** The first seed that no run has used. */
  get nextSeed() {
    return this.runs.length > 0 ? Math.max(...this.runs.map(({ nextSeed }) => nextSeed)) : undefined
  }

  /** @param run has `part`, `seed`, `nextSeed`, `counts` and `problems` */
  add(run) {
    this.runs.push(run)
    if (this.file) appendFileSync(this.file, `${JSON.stringify(run)}\n`)
  }

  sums(part) {
    const runs = this.runs.filter((run) => run.part === part)
    return runs.reduce(
      (sums, { counts, problems }) => addCounts(sums, { runs: 1, problems: problems.length, ...counts }),
      {},
    )
  }
}
