import { count } from './tools.mjs'
import { compareVariant, variant, variantCommand } from './variants.mjs'

const options = variantCommand('bench:workers')
  .description("Lands one topic with one worker and with several, and compares Sluice's CPU time.")
  .option('--workers <count>', 'what to compare with one', count, 2)
  .parse()
  .opts()
const { workers } = options

await compareVariant(options, () => variant(`${workers} workers`, () => ({ workers })))
