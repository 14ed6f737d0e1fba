import { sumOf } from '../../core/sum.ts'
import type { Leaf } from '../../engine/tree.ts'
import { BAD_INDEX, DUPLICATE_KEY, MISMATCH, type Site } from './causes.ts'
import type { Step } from './plan.ts'
import { SIZED } from './wire.ts'

/**
 * Source for the body of a function of the bindings in link.ts,
 * which returns the row function. Schema text is untrusted, so the source holds only integers and the fragments below;
 * everything else is handed over by number.
 */
interface Emitted {
  source: string
  readers: (Step & { op: 'value' | 'skip' })[]
  defaults: Buffer[]
  sites: Site[]
}

/** Small functions are optimised sooner, and each gets its own allowance for inlining. */
const STEPS_PER_FUNCTION = 16
const INLINE_ABSENT_LEAVES = 8

// b: the stage's bytes, v: their view, p: position, e: end, r: row, q: repetition level, x and n: scratch.
const PARAMETERS = 'p, e, r, q'
/** Whether the next byte, left in n, is a whole number that is not negative. Most lengths and indexes are. */
const IS_SHORT = 'p < e && ((n = b[p]) & 0x81) === 0'

export function emit(plan: Step, leaves: Leaf[]): Emitted {
  const emitter = new Emitter(leaves)
  const row = emitter.define(emitter.step(plan).text)
  const { readers, defaults, sites, functions, columns } = emitter
  const bindings = [
    ...[...columns].map((leaf) => `const c${leaf} = columns[${leaf}];`),
    ...readers.map((_, index) => `const read${index} = readers[${index}];`),
  ]
  return { source: [...bindings, ...functions, `return ${row};`].join('\n'), readers, defaults, sites }
}

interface Code {
  text: string
  steps: number
  /** Whether a zero byte is a whole value for which there is nothing to do, as a top-level null is. */
  skipsZero?: boolean
}

class Emitter {
  readonly readers: Emitted['readers'] = []
  readonly defaults: Buffer[] = []
  readonly sites: Site[] = []
  readonly functions: string[] = []
  readonly columns = new Set<number>()

  constructor(private readonly leaves: Leaf[]) {}

  define(body: string): string {
    const name = `f${this.functions.length}`
    this.functions.push(`const ${name} = (${PARAMETERS}) => {\nlet x = 0, n = 0;\n${body}\nreturn p;\n};`)
    return name
  }

  step(step: Step): Code {
    switch (step.op) {
      case 'value':
        return {
          text: `${this.shortcut(step)} { ${this.read(step)} } ${this.level(step.leaf, this.leaves[step.leaf].def)}`,
          steps: 1,
        }
      case 'skip':
        return { text: this.read(step), steps: 1 }
      case 'absent':
        return { text: this.absent(step), steps: 0 }
      case 'mismatch':
        return { text: this.fail(MISMATCH, step.site), steps: 0 }
      case 'sequence':
        return this.sequence(skipNulls(step.steps.map((part) => this.step(part))))
      case 'union':
        return this.union(step)
      case 'blocks':
        return this.call(this.blocks(step))
      case 'default': {
        const source = `defaults[${this.defaults.push(step.bytes) - 1}]`
        const fill = this.define(this.step(step.step).text)
        return {
          text: `x = ${source}.start; if (${fill}(x, x + ${step.bytes.length}, r, q) < 0) return -1;`,
          steps: 1,
        }
      }
    }
  }

  private call(body: string): Code {
    return { text: `if ((p = ${this.define(body)}(${PARAMETERS})) < 0) return -1;`, steps: 1 }
  }

  private sequence(parts: Code[]): Code {
    const groups: Code[] = [{ text: '', steps: 0 }]
    for (const { text, steps } of parts) {
      const last = groups[groups.length - 1]
      if (last.steps > 0 && last.steps + steps > STEPS_PER_FUNCTION) groups.push({ text, steps })
      else groups[groups.length - 1] = { text: `${last.text}\n${text}`, steps: last.steps + steps }
    }
    return groups.length === 1 ? groups[0] : this.sequence(groups.map(({ text }) => this.call(text)))
  }

  private union({ site, branches }: Step & { op: 'union' }): Code {
    const cases = branches
      .map((branch) => this.step(branch))
      .map((code) => (code.steps > 2 ? this.call(code.text) : code))
    const text = [
      `if (${IS_SHORT}) { x = p + 1; n >>= 1; }`,
      `else { if ((x = readInt(b, p, e)) < 0) ${this.fail('x', site)} n = result[0]; }`,
      'switch (n) {',
      ...cases.map(({ text }, index) => `case ${index}: p = x; ${text} break;`),
      `default: ${this.fail(BAD_INDEX, site)}`,
      '}',
    ].join('\n')
    const code = {
      text,
      steps: Math.max(
        1,
        sumOf(cases, ({ steps }) => steps),
      ),
    }
    return code.steps > STEPS_PER_FUNCTION ? this.call(text) : { ...code, skipsZero: cases[0]?.text.trim() === '' }
  }

  private blocks({ site, rep, cost, item, empty, keyLeaf }: Step & { op: 'blocks' }): string {
    const keyCheck =
      keyLeaf === undefined
        ? ''
        : `if (items > 1 && !${this.column(keyLeaf)}.lastAreDistinct(items)) ${this.fail(DUPLICATE_KEY, site, 'start')}`
    return `const start = p; let items = 0;
      for (;;) {
        if ((x = readBlock(b, p, e, ${Math.ceil(cost.weight)}, ${cost.leastBytes})) < 0) ${this.fail('x', site)}
        p = x;
        let left = result[0];
        if (left === 0) break;
        for (items += left; left > 0; left--) { ${this.step(item).text} q = ${rep}; }
      }
      if (items === 0) { ${this.step(empty).text} }
      ${keyCheck}`
  }

  /** Short strings are most of the values, so they are noted in place when nothing about them needs a check. */
  private shortcut({ conversion, leaf }: Step & { op: 'value' }): string {
    if (conversion.kind !== 'bytes' || conversion.size !== SIZED) return ''
    return `if (${IS_SHORT} && (n >>= 1) < e - p && !stage.checksEachText) { ${this.column(leaf)}.note(p + 1, n); p += n + 1; } else`
  }

  private read(step: Step & { op: 'value' | 'skip' }): string {
    return `if ((x = read${this.readers.push(step) - 1}(p, e)) < 0) ${this.fail('x', step.site)} p = x;`
  }

  private absent({ from, to, def }: Step & { op: 'absent' }): string {
    const statements: string[] = []
    for (let leaf = from; leaf < to; leaf++) {
      // Levels outside arrays and maps start out zero.
      if (def > 0 || this.leaves[leaf].rep > 0) statements.push(this.level(leaf, def))
      if (statements.length > INLINE_ABSENT_LEAVES) return `buffer.absent(${from}, ${to}, r, q, ${def});`
    }
    return statements.join(' ')
  }

  private level(leaf: number, def: number): string {
    return `${this.column(leaf)}${this.leaves[leaf].rep === 0 ? `.defs[r] = ${def}` : `.level(q, ${def})`};`
  }

  private column(leaf: number): string {
    this.columns.add(leaf)
    return `c${leaf}`
  }

  private fail(defect: number | 'x', site: Site, position: 'p' | 'start' = 'p'): string {
    return `return fail(${defect}, ${this.sites.push(site) - 1}, ${position});`
  }
}

/** In a sparse record, one read passes over four nulls. */
function skipNulls(parts: Code[]): Code[] {
  const merged: Code[] = []
  for (let at = 0; at < parts.length; ) {
    const four = parts.slice(at, at + 4)
    const steps = sumOf(four, (part) => part.steps)
    const canSkip = four.length === 4 && four.every((part) => part.skipsZero) && steps <= STEPS_PER_FUNCTION
    const each = four.map((part) => part.text).join('\n')
    merged.push(
      canSkip ? { text: `if (e - p >= 4 && v.getInt32(p) === 0) p += 4; else { ${each} }`, steps } : parts[at],
    )
    at += canSkip ? 4 : 1
  }
  return merged
}
