import type { Config } from '../config/load.ts'
import { FieldRules } from '../formats/rules/field-rules.ts'
import { openLake } from '../lake/lake.ts'
import { checkKeyHashes, rulesProperties, weakenings } from '../sink/rows/recorded-rules.ts'
import { retryFenced } from '../table/commit.ts'
import type { Applying, Selection } from './scope.ts'

export interface AcceptRulesOptions extends Selection, Applying {}

export interface AcceptRulesReport {
  applied: boolean
  /** Those whose rules the config weakens, and how. */
  datasets: { dataset: string; weakenings: string[] }[]
}

/** Records the config's field rules in place of stricter ones, and lets their datasets go on. */
export async function acceptRules(config: Config, options: AcceptRulesOptions = {}): Promise<AcceptRulesReport> {
  const { dataset: only, apply = false, log } = options
  const lake = await openLake(config, { log, dryRun: !apply })
  const report: AcceptRulesReport = { applied: apply, datasets: [] }
  for (const dataset of await lake.datasets(only)) {
    const home = await dataset.open()
    const rules = FieldRules.of(dataset.config)
    const { addedPrefix, current } = dataset.config
    checkKeyHashes(home, { rules, addedPrefix, current })
    const found = weakenings(home, { rules, addedPrefix })
    if (found.length === 0) continue
    report.datasets.push({ dataset: dataset.name, weakenings: found })
    if (!apply) continue
    const replaceProperties = rulesProperties(home, rules)
    await retryFenced(home, () => home.commit({ operation: 'SET TBLPROPERTIES', replaceProperties, marks: [] }))
    await dataset.unpark()
  }
  return report
}
