import { LIMITS } from '../../engine/limits.ts'
import { BAD_INDEX, TOO_DEEP, TRUNCATED } from './causes.ts'
import { type AvroType, type CollectionType, type RecordType, takesNoBytes } from './schema.ts'
import { itemCost, readBlock, readInt, readLong, readSpan, result, SIZED, sizeOf } from './wire.ts'

/** Returns where the value at `at` ends, or a defect, which is negative. */
export type Skip = (bytes: Uint8Array, at: number, end: number, depth: number) => number

/** V8 does not optimise very long functions. */
const FIELDS_PER_FUNCTION = 48
const OR_FAIL = 'if (at < 0) return at;'
/** Whether the byte `n` is a whole number that is not negative. */
const IS_SHORT = '(n & 0x81) === 0'
const WIRE = { readBlock, readInt, readLong, readSpan, result }

/** Passes over a value within an event. It checks integers and limits, but not what text holds. */
export const skipperFor = (type: AvroType): Skip => new SkipCompiler(true).compile(type)

/** Finds where a datum ends and judges nothing else, so that a bad one can be told from its neighbours. */
export const boundaryFinderFor = (type: AvroType): Skip => new SkipCompiler(false).compile(type)

/**
 * The source that it emits holds only numbers and fixed fragments, never a schema's text. Steps of a known size may
 * pass the end; every loop and every function's exit notices that.
 */
class SkipCompiler {
  private readonly functions: string[] = []
  private readonly records = new Map<RecordType, number>()

  constructor(private readonly isStrict: boolean) {}

  compile(type: AvroType): Skip {
    const root = this.define(() => this.step(type))
    return new Function(...Object.keys(WIRE), `${this.functions.join('\n')}\nreturn f${root}`)(...Object.values(WIRE))
  }

  private define(body: (id: number) => string): number {
    const id = this.functions.push('') - 1
    const code = body(id)
    this.functions[id] = `function f${id}(b, at, end, depth) { let n = 0; ${code} return at > end ? ${TRUNCATED} : at }`
    return id
  }

  private step(type: AvroType): string {
    if (takesNoBytes(type)) return ''
    switch (type.kind) {
      case 'int':
      case 'enum':
      case 'long':
        if (!this.isStrict) return 'while (b[at++] > 127);'
        return `at = ${type.kind === 'long' ? 'readLong' : 'readInt'}(b, at, end); ${OR_FAIL}`
      case 'string':
      case 'bytes':
      case 'fixed':
        return span(sizeOf(type))
      case 'array':
      case 'map':
        return call(this.define(() => this.blocks(type)))
      case 'record':
        return call(this.records.get(type) ?? this.define((id) => this.fields(type, id)))
      case 'union': {
        const cases = type.branches.map((branch, index) => `case ${index}: ${this.step(branch)} break;`)
        const index = `n = b[at]; if (${IS_SHORT}) { at++; n >>= 1 } else { at = readInt(b, at, end); ${OR_FAIL} n = result[0] }`
        return `if (at >= end) return ${TRUNCATED}; ${index} switch (n) { ${cases.join(' ')} default: return ${BAD_INDEX} }`
      }
      default:
        return `at += ${type.kind === 'double' ? 8 : type.kind === 'float' ? 4 : 1};`
    }
  }

  private get descend(): string {
    return this.isStrict ? `if (depth++ >= ${LIMITS.valueDepth}) return ${TOO_DEEP};` : ''
  }

  private blocks(type: CollectionType): string {
    const { weight, leastBytes } = itemCost(type, 1)
    const item = `${type.kind === 'map' ? span(SIZED) : ''} ${this.step(type.items)}`
    return `${this.descend} for (;;) {
      at = readBlock(b, at, end, ${this.isStrict ? weight : 0}, ${leastBytes}); ${OR_FAIL}
      if (result[0] === 0) break;
      ${leastBytes === 0 ? '' : `for (let left = result[0]; left > 0 && at <= end; left--) { ${item} }`}
    }`
  }

  private fields(type: RecordType, id: number): string {
    this.records.set(type, id)
    const steps = type.fields.map((field) => this.step(field.type))
    if (steps.length <= FIELDS_PER_FUNCTION) return this.descend + steps.join('\n')
    let code = this.descend
    for (let from = 0; from < steps.length; from += FIELDS_PER_FUNCTION) {
      code += call(this.define(() => steps.slice(from, from + FIELDS_PER_FUNCTION).join('\n')))
    }
    return code
  }
}

const call = (id: number) => `at = f${id}(b, at, end, depth); ${OR_FAIL}`

function span(size: number): string {
  const general = `at = readSpan(b, at, end, ${size}); ${OR_FAIL} at += result[0];`
  if (size === SIZED) return `n = b[at]; if (${IS_SHORT}) at += 1 + (n >> 1); else { ${general} }`
  return `if (at > end) return ${TRUNCATED}; ${general}`
}
