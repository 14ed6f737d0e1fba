import { NonRecoverableEventError } from '../../core/errors.ts'
import { BytesColumn } from '../../engine/bytes-column.ts'
import type { Column } from '../../engine/column.ts'
import type { FixedColumn } from '../../engine/fixed-column.ts'
import type { RowBuffer } from '../../engine/row-buffer.ts'
import { StagedBytes, stage } from '../../engine/stage.ts'
import type { Program } from '../format.ts'
import { type Explanation, explain, type Site } from './causes.ts'
import { emit } from './emit.ts'
import { type Step, weightOf } from './plan.ts'
import { bytesReader, enumReader, jsonReader, uuidReader } from './read-bytes.ts'
import { decimalReader, decimalTextReader, variableDecimalReader } from './read-decimals.ts'
import { julianReader } from './read-julian.ts'
import { booleanReader, numberReader, wordReader } from './read-numbers.ts'
import type { AvroType } from './schema.ts'
import { skipperFor } from './skip.ts'
import { type Reader, readBlock, readInt, result } from './wire.ts'

let linked = 0

/** A plan compiled and bound to the columns of one buffer. */
export class LinkedPlan implements Program {
  readonly run: Program['run']
  readonly weight: number
  private readonly sites: Site[]
  private readonly explanations = new Map<number, Explanation>()
  private defect = 0
  private site = 0
  private position = 0

  constructor(plan: Step, buffer: RowBuffer) {
    const { source, readers, defaults, sites } = emit(plan, buffer.tree.leaves)
    const bindings = {
      b: stage.bytes,
      v: stage.view,
      stage,
      columns: buffer.columns,
      readers: readers.map((step) =>
        step.op === 'skip' ? skipReader(step.type) : readerFor(step, buffer.columns[step.leaf]),
      ),
      defaults: defaults.map((bytes) => new StagedBytes(bytes)),
      buffer,
      fail: (defect: number, site: number, position: number) => {
        this.defect = defect
        this.site = site
        this.position = position
        return -1
      },
      result,
      readInt,
      readBlock,
    }
    // V8 shares the code of identical sources, and shared code cannot have its columns built in.
    this.run = new Function(...Object.keys(bindings), `'use strict'; // ${linked++}\n${source}`)(
      ...Object.values(bindings),
    )
    this.weight = weightOf(plan)
    this.sites = sites
  }

  cause(schemaId: string | undefined, origin: number | undefined, end: number): NonRecoverableEventError {
    const site = this.sites[this.site]
    const { code, kind, message } = this.explanation(site)
    // A default lies elsewhere on the stage.
    const isInEvent = origin !== undefined && this.position >= origin && this.position <= end
    const byte = isInEvent ? this.position - origin : undefined
    return new NonRecoverableEventError(code, message, { kind, schemaId, path: site.path || undefined, byte })
  }

  /** The same string each time, which those who group causes then need not hash anew. */
  private explanation(site: Site): Explanation {
    const key = this.site - this.defect * this.sites.length
    const known = this.explanations.get(key) ?? explain(this.defect, site)
    this.explanations.set(key, known)
    return known
  }
}

function skipReader(type: AvroType): Reader {
  const skip = skipperFor(type)
  return (at, end) => skip(stage.bytes, at, end, 0)
}

function readerFor({ conversion, site }: Step & { op: 'value' }, column: Column): Reader {
  const words = column as FixedColumn
  const text = column as BytesColumn
  switch (conversion.kind) {
    case 'boolean':
      return booleanReader(words)
    case 'present':
      return (at) => {
        words.add32(1)
        return at
      }
    case 'uint32':
      return wordReader(words)
    case 'number': {
      const { from, shift, julian } = conversion
      const reader = numberReader(words, from, shift)
      return julian ? julianReader(words, julian, shift, site.path, reader) : reader
    }
    case 'decimal':
      return column instanceof BytesColumn
        ? decimalTextReader(text, conversion.size, conversion.scale)
        : decimalReader(words, conversion.size, conversion.scale)
    case 'variable-decimal':
      return variableDecimalReader(text)
    case 'bytes':
      return bytesReader(text, conversion.size, conversion.isText)
    case 'enum':
      return enumReader(text, conversion.symbols)
    case 'uuid':
      return uuidReader(text)
    case 'json':
      return jsonReader(text, conversion.type)
  }
}
