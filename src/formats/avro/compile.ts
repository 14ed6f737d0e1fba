import { integerBitsOf } from '../../engine/numbers.ts'
import type { Program } from '../../engine/program.ts'
import type { Leaf } from '../../engine/tree.ts'
import { decimalOf, type ScalarType } from '../../engine/types.ts'
import * as op from '../../engine/wasm/codes.ts'
import { leavesToMark, ProgramWriter } from '../program-writer.ts'
import type { Conversion } from './conversion.ts'
import {
  bigDecimalConverter,
  decimalConverter,
  jsonConverter,
  numberConverter,
  POSTGRES_INFINITY,
  variableDecimalConverter,
} from './converters.ts'
import { type Step, weightOf } from './plan.ts'
import { SkipLists } from './skip.ts'

/** An operation and its operands, but for the `next` and `column` that come between them. */
type Operation = [op: number, ...operands: (number | bigint)[]]

/** The engine finds up to so many nulls in one read, which pays from a few on. */
const [FEWEST_NULLS, MOST_NULLS] = [3, 8]

/** A plan as the steps of engine/wasm/avro.ts. */
export const compile = (plan: Step, leaves: Leaf[]): Program => new Compiler(leaves).compile(plan)

/** Compiles from the last step to the first, since each names the one after it. */
class Compiler {
  private readonly out = new ProgramWriter()
  private readonly skipLists = new SkipLists(this.out)
  /** For a union whose first branch is a null that needs no work: the steps that follow one such null, two, and so on. */
  private readonly afterNulls = new Map<number, number[]>()

  constructor(private readonly leaves: Leaf[]) {}

  compile(plan: Step): Program {
    return this.out.program(op.AVRO_LOOP, this.step(plan, this.out.add([op.END])), weightOf(plan))
  }

  /** Returns the place of the first of the steps that do this one and then go on to `next`. */
  private step(step: Step, next: number): number {
    switch (step.op) {
      case 'value':
        return this.value(step, next)
      case 'absent':
        return this.absent(step, next)
      case 'sequence':
        return step.steps.reduceRight((after, part) => this.step(part, after), next)
      case 'union':
        return this.union(step, next)
      case 'blocks':
        return this.blocks(step, next)
      case 'default':
        return this.withBytes(step.bytes, next, (resume) => this.step(step.step, resume))
      case 'skip':
        return this.out.addStep(step.site, [op.SKIP, next, this.skipLists.listOf(step.type)])
      case 'mismatch':
        return this.out.addStep(step.site, [op.FAIL])
    }
  }

  private absent({ from, to, def }: Step & { op: 'absent' }, next: number): number {
    const [first, end] = leavesToMark(this.leaves, from, to, def)
    return first === end ? next : this.out.add([op.ABSENT, next, first * op.COLUMN_SIZE, end * op.COLUMN_SIZE, def])
  }

  private union({ site, branches }: Step & { op: 'union' }, next: number): number {
    const targets = branches.map((branch) => this.step(branch, next))
    const skips = targets[0] === next ? [next, ...(this.afterNulls.get(next) ?? [])].slice(0, MOST_NULLS) : []
    const table = skips.length >= FEWEST_NULLS ? this.out.add([skips.length, ...skips]) : 0
    const place = this.out.addStep(site, [op.UNION, table, 0, targets.length, ...targets])
    this.afterNulls.set(place, skips)
    return place
  }

  private blocks({ site, rep, cost, item, empty, keyLeaf }: Step & { op: 'blocks' }, next: number): number {
    const head = [op.BLOCKS, next, (keyLeaf ?? 0) * op.COLUMN_SIZE, 0, this.step(empty, next), rep]
    const items = [Math.min(Math.ceil(cost.weight), 2 ** 31 - 1), cost.leastBytes, Number(keyLeaf !== undefined)]
    const place = this.out.addStep(site, [...head, ...items, 0, 0, 0, 0])
    this.out.patch(place, 3, this.step(item, this.out.add([op.NEXT_ITEM, place])))
    return place
  }

  /** Has the steps that `compile` gives read these bytes in place of the event's. */
  private withBytes(bytes: Uint8Array, next: number, compile: (resume: number) => number): number {
    const place = this.out.add([op.DEFAULT, 0, 0, this.out.addBytes(bytes), bytes.length, 0, 0])
    this.out.patch(place, 1, compile(this.out.add([op.RESUME, next, place])))
    return place
  }

  private value(step: Step & { op: 'value' }, next: number): number {
    const { site, leaf, conversion } = step
    if (conversion.kind === 'present')
      return this.withBytes(Uint8Array.of(1), next, (resume) => this.value({ ...step, conversion: BOOLEAN }, resume))
    const [operation, ...operands] = this.operationFor(conversion, this.leaves[leaf].type, site.path)
    return this.out.addStep(site, [operation, next, leaf * op.COLUMN_SIZE, ...operands])
  }

  private operationFor(conversion: Conversion, type: ScalarType, path: string): Operation {
    switch (conversion.kind) {
      case 'boolean':
      case 'present':
        return [op.BOOLEAN]
      case 'uint32':
        return [op.BITS, 4]
      case 'uuid':
        return [op.UUID]
      case 'zoned-timestamp':
        return [op.ISO_TIME]
      case 'number':
        return numberOperation(conversion, type, () => this.out.addConverter(numberConverter(conversion, type, path)))
      case 'bytes': {
        const defect = type === 'binary' ? 0 : conversion.isText ? op.BAD_UTF8 : op.NOT_TEXT
        return [conversion.size === op.SIZED ? op.STRING : op.SPAN, defect, conversion.size]
      }
      case 'enum': {
        const symbols = conversion.symbols.map((symbol) => (symbol === null ? null : Buffer.from(symbol)))
        const spans = symbols.flatMap((bytes) => (bytes ? [this.out.addBytes(bytes), bytes.length] : [0, -1]))
        return [op.ENUM, symbols.length, ...spans]
      }
      case 'decimal': {
        const converter = this.out.addConverter(decimalConverter(conversion, type))
        const column = decimalOf(type)
        const { size, scale } = conversion
        // The engine does not rescale.
        if (column ? column.scale !== scale : scale < 0 || scale >= 2 ** 31) return [op.CONVERT, converter]
        const limit = 10n ** BigInt(column?.precision ?? 0)
        return [op.DECIMAL, converter, size, scale, limit, limit >> 64n]
      }
      case 'variable-decimal':
        return [op.DECIMAL, this.out.addConverter(variableDecimalConverter), op.SIZED, op.VARIABLE_SCALE]
      case 'big-decimal':
        return [op.CONVERT, this.out.addConverter(bigDecimalConverter(conversion.size))]
      case 'json':
        return [op.CONVERT, this.out.addConverter(jsonConverter(conversion.type))]
    }
  }
}

const BOOLEAN = { kind: 'boolean' } as const

/** @param converter gives the number of one, for the values that the engine does not convert itself */
function numberOperation(
  conversion: Conversion & { kind: 'number' },
  type: ScalarType,
  converter: () => number,
): Operation {
  const { from, shift, julian, endsAreInfinite } = conversion
  if (from === 'float' || from === 'double') {
    if (from === type) return [op.BITS, from === 'float' ? 4 : 8]
    return type === 'double' ? [op.FLOAT_AS_DOUBLE] : [op.CONVERT, converter()]
  }
  if (shift < 0 && type.startsWith('timestamp') && !julian) return [op.NANO_TIME, Number(endsAreInfinite)]
  const bits = integerBitsOf(type)
  if (bits === 0 || shift < 0 || julian) return [op.CONVERT, converter()]
  const factor = 10n ** BigInt(shift)
  const written = from === 'int' ? 2n ** 31n : type.startsWith('timestamp') ? POSTGRES_INFINITY : 2n ** 63n
  const stored = 2n ** BigInt(bits - 1)
  const least = -lesser(written, stored / factor)
  return [op.INTEGER, converter(), least, lesser(written - 1n, (stored - 1n) / factor) - least, factor]
}

const lesser = (a: bigint, b: bigint) => (a < b ? a : b)
