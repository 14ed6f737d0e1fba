import { Assembler, type Converter, type Explanation, type Program } from '../engine/program.ts'
import type { Leaf } from '../engine/tree.ts'
import { explain, type Site } from './causes.ts'

/** Lays out a program, and keeps what explains the failures of its steps. */
export class ProgramWriter extends Assembler {
  private readonly sites = new Map<number, Site>()
  private readonly converters: Converter[] = []

  /** Adds a step that can fail, and returns its place. */
  addStep(site: Site, words: readonly (number | bigint)[]): number {
    const place = this.add(words)
    this.sites.set(place, site)
    return place
  }

  /** Returns the number by which a step calls it. */
  addConverter(converter: Converter): number {
    return this.converters.push(converter) - 1
  }

  /** @param loop which of the engine's loops reads it */
  program(loop: number, firstStep: number, weight: number): Program {
    return new WrittenProgram(this.finish(firstStep, loop), this.converters, weight, this.sites)
  }
}

class WrittenProgram implements Program {
  private readonly explanations = new Map<number, Explanation>()

  constructor(
    readonly code: Uint8Array,
    readonly converters: Converter[],
    readonly weight: number,
    private readonly sites: Map<number, Site>,
  ) {}

  /** The same string each time, which those who group causes then need not hash anew. */
  explain(defect: number, step: number): Explanation {
    const key = step - defect * this.code.length
    const known = this.explanations.get(key) ?? explain(defect, this.sites.get(step) as Site)
    this.explanations.set(key, known)
    return known
  }
}

/** Those of the leaves `from` up to `to` that need a level to be absent at `def`. Outside arrays and maps, levels start out zero. */
export function leavesToMark(leaves: Leaf[], from: number, to: number, def: number): [from: number, to: number] {
  const needsLevel = (leaf: number) => def > 0 || leaves[leaf].rep > 0
  let [first, end] = [from, to]
  while (first < end && !needsLevel(first)) first++
  while (first < end && !needsLevel(end - 1)) end--
  return [first, end]
}
