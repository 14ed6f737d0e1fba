import { Assembler, type Converter, type Explanation } from './program.ts'
import { type ColumnNode, isLeftOut } from './tree.ts'
import { EQUALS, IS_NULL, IS_TOMBSTONE, PASSES } from './wasm/codes.ts'

/** What comes next for a row: a question, `LANDS`, or a refusal. */
export type Next = number
export const LANDS: Next = 0

/**
 * What a row must have to land, as questions that the engine asks once it has read the row. They are built from the last
 * to the first. A field that has no column is null.
 */
export class Demands {
  readonly code: Uint8Array
  /** The tests of `passes`, which add no value. */
  readonly converters: Converter[] = []
  private readonly out = new Assembler()
  private readonly refusals: Explanation[] = []

  constructor(build: (ask: Demands) => { ofTombstone: Next; ofValue: Next }) {
    const { ofTombstone, ofValue } = build(this)
    this.code = this.out.finish(this.out.add([IS_TOMBSTONE, ofTombstone, ofValue, 0]))
  }

  refuse(why: Explanation): Next {
    return -this.refusals.push(why)
  }

  /** @param field outside arrays and maps */
  has(field: ColumnNode | undefined, yes: Next, no: Next): Next {
    return !field || isLeftOut(field) ? no : this.out.add([IS_NULL, no, yes, field.from, field.def])
  }

  is(field: ColumnNode | undefined, text: string, yes: Next, no: Next): Next {
    if (field?.type !== 'string') return no
    const bytes = Buffer.from(text)
    return this.out.add([EQUALS, yes, no, field.from, bytes.length, this.out.addBytes(bytes)])
  }

  /**
   * Calls back for each row that gets here, so it suits rare ones.
   * @param field one that the row is known to have
   */
  passes(field: ColumnNode, test: (value: Buffer) => boolean, yes: Next, no: Next): Next {
    const number = this.converters.push((value) => Number(test(value))) - 1
    return this.out.add([PASSES, yes, no, field.from, number])
  }

  /** @param step of a row that has failed `IN_DEMANDS` */
  explain(step: number): Explanation {
    return this.refusals[step - 1]
  }
}
