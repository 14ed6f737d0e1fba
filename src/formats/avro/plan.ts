import { sumOf } from '../../core/sum.ts'
import type { Site } from '../causes.ts'
import type { Conversion } from './conversion.ts'
import type { AvroType } from './schema.ts'
import type { ItemCost } from './wire.ts'

/** What to do with the bytes of one value. Leaves are numbered as in the table's column tree. */
export type Step =
  | { op: 'value'; site: Site; leaf: number; conversion: Conversion }
  /** The leaves `from` up to `to` are null, or empty, at this definition level. */
  | { op: 'absent'; from: number; to: number; def: number }
  | { op: 'sequence'; steps: Step[] }
  | { op: 'union'; site: Site; branches: Step[] }
  /** An array or map. `keyLeaf` is the map's key column. */
  | { op: 'blocks'; site: Site; rep: number; cost: ItemCost; item: Step; empty: Step; keyLeaf?: number }
  /** Reads a field's default in place of the event's bytes. */
  | { op: 'default'; bytes: Buffer; step: Step }
  | { op: 'skip'; site: Site; type: AvroType }
  /** Fails the event, but only if it gets here: Avro's rules judge the branch that was written. */
  | { op: 'mismatch'; site: Site }

export const sequence = (steps: Step[]): Step => ({
  op: 'sequence',
  steps: steps.flatMap((step) => (step.op === 'sequence' ? step.steps : step)),
})

/** The most memory that one pass of a step takes beyond the bytes that it reads. Items are charged as they come. */
export function weightOf(step: Step): number {
  switch (step.op) {
    case 'value':
      return step.conversion.kind === 'enum'
        ? step.conversion.symbols.reduce((longest, symbol) => Math.max(longest, Buffer.byteLength(symbol ?? '')), 0) +
            10
        : 10
    case 'absent':
      return (step.to - step.from) * 2
    case 'sequence':
      return sumOf(step.steps, weightOf)
    case 'union':
      return step.branches.reduce((most, branch) => Math.max(most, weightOf(branch)), 0)
    case 'blocks':
      return weightOf(step.empty)
    case 'default':
      return step.bytes.length + weightOf(step.step)
    default:
      return 0
  }
}

function partsOf(step: Step): Step[] {
  if (step.op === 'blocks') return [step.item]
  if (step.op === 'default') return [step.step]
  return step.op === 'sequence' ? step.steps : step.op === 'union' ? step.branches : []
}

export const firstMismatch = (step: Step): Site | undefined =>
  step.op === 'mismatch' ? step.site : partsOf(step).map(firstMismatch).find(Boolean)

export const fills = (step: Step, leaf: number): boolean =>
  step.op === 'value' ? step.leaf === leaf : partsOf(step).some((part) => fills(part, leaf))
