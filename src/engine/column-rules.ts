import { createHash } from 'node:crypto'
import type { Columns } from './columns.ts'
import { Assembler } from './program.ts'
import * as code from './wasm/codes.ts'

export type FieldAction = 'drop' | 'hash' | 'keep'

/** Also says how many opaque values it has dropped from the text. */
export type Rewrite = (text: string) => { text: string; opaque: number }

/** What becomes of a leaf's values before they are absorbed. */
export type Treatment = { leaf: number; isRepeated: boolean } & (
  | { kind: 'hash' }
  /** They become null. Opaque ones are counted. */
  | { kind: 'blank'; isOpaque: boolean }
  | { kind: 'rewrite'; rewrite: Rewrite; mayHash: boolean }
  /** The leaf has a map's keys, or the headers' names, and the next one their values. */
  | { kind: 'entries'; emptyDef: number; actions: Map<string, FieldAction>; otherwise: FieldAction }
)

/** A row is skipped if a leaf outside arrays and maps has these bytes, or if its level is below `def`. */
export type Condition = { leaf: number; equals: Uint8Array } | { leaf: number; def: number }

/** A row fails if this leaf has a string that one of those has too. */
export interface Copy {
  leaf: number
  of: number[]
}

const ACTIONS = { drop: code.DROP, hash: code.HASH, keep: code.KEEP }
const HMAC_BLOCK = 64

/** Field rules, as the engine applies them to the leaves of one schema. */
export class ColumnRules {
  /** What the engine asks of each row. Undefined if there is nothing to ask. */
  readonly checks: Uint8Array | undefined
  /** The memory that a row's hashes take, outside arrays and maps. */
  readonly weight: number
  private readonly names = new Map<Treatment, Uint8Array>()
  private readonly key: Uint8Array | undefined

  /** @param refused the parts of an event with which no row may land, though they can be read */
  constructor(
    private readonly treatments: Treatment[],
    conditions: Condition[],
    refused: ('value' | 'key')[],
    copies: Copy[],
    hashKey: string | undefined,
  ) {
    const hashing = treatments.filter(hashes)
    this.key = hashing.length > 0 ? paddedKey(hashKey as string) : undefined
    this.weight = hashing.length * code.HASH_BYTES
    const checks: Check[] = [
      ...refused.map((part) => ({ op: part === 'key' ? code.REFUSE_KEY : code.REFUSE_VALUE })),
      ...conditions.map((each) =>
        'def' in each
          ? { op: code.IS_NULL, leaf: each.leaf, length: each.def }
          : { op: code.EQUALS, leaf: each.leaf, bytes: each.equals },
      ),
      ...copies.map(({ leaf, of }) => ({ op: code.IS_COPY, leaf, bytes: new Uint8Array(Uint32Array.from(of).buffer) })),
      ...hashing
        .filter(({ isRepeated }) => isRepeated)
        .map(({ kind, leaf }) => ({ op: code.COUNT_HASHES, leaf: kind === 'entries' ? leaf + 1 : leaf })),
      ...treatments.flatMap((each) =>
        each.kind === 'rewrite' && each.mayHash ? { op: code.COUNT_TEXT, leaf: each.leaf } : [],
      ),
    ]
    this.checks = checks.length > 0 ? assemble(checks) : undefined
    for (const each of treatments) {
      if (each.kind !== 'entries') continue
      const named = Array.from(each.actions, ([name, action]) => ({ op: ACTIONS[action], bytes: Buffer.from(name) }))
      const alike = (['drop', 'hash'] as const).flatMap((hiding) => {
        const names = new Set([...each.actions].flatMap(([name, action]) => (action === hiding ? spellings(name) : [])))
        return Array.from(names, (name) => ({ op: ACTIONS[hiding], leaf: code.ANY_CASE, bytes: Buffer.from(name) }))
      })
      this.names.set(each, assemble([...named, ...alike, { op: ACTIONS[each.otherwise] }]))
    }
  }

  /** Treats the values that have come since the last call. Returns how many opaque ones it has dropped. */
  apply(columns: Columns, rows: number): number {
    const { wasm } = columns.engine
    let opaque = 0
    if (this.key) wasm.beginHashing(columns.place(this.key))
    for (const each of this.treatments) {
      const column = columns.addressOf(each.leaf)
      if (each.kind === 'hash') wasm.hashColumn(column)
      else if (each.kind === 'rewrite') opaque += rewriteNoted(columns, column, each.rewrite)
      else if (each.kind === 'blank') opaque += wasm.blankColumn(column, rows) * Number(each.isOpaque)
      else wasm.ruleEntries(column, columns.place(this.names.get(each) as Uint8Array), each.emptyDef)
    }
    wasm.endHashing()
    return opaque
  }
}

/** The engine lowers only ASCII, so other letters are given in both cases. */
const spellings = (name: string) =>
  [name, name.toLowerCase(), name.toUpperCase()].map((each) => each.replace(/[A-Z]/g, (letter) => letter.toLowerCase()))

const hashes = (each: Treatment) =>
  each.kind === 'hash' || (each.kind === 'entries' && [each.otherwise, ...each.actions.values()].includes('hash'))

function paddedKey(key: string): Uint8Array {
  const bytes = Buffer.from(key)
  return Buffer.concat([bytes.length > HMAC_BLOCK ? createHash('sha256').update(bytes).digest() : bytes], HMAC_BLOCK)
}

/** As in wasm/rules.ts. */
interface Check {
  op: number
  leaf?: number
  bytes?: Uint8Array
  length?: number
}

function assemble(checks: Check[]): Uint8Array {
  const out = new Assembler()
  const add = (next: number, { op, leaf = 0, bytes, length = bytes?.length ?? 0 }: Check) =>
    out.add([op, next, leaf, bytes ? out.addBytes(bytes) : 0, length])
  return out.finish(checks.reduceRight(add, 0))
}

function rewriteNoted({ engine }: Columns, column: number, rewrite: Rewrite): number {
  const count = engine.wasm.describeNoted(column)
  const [first] = engine.results
  let opaque = 0
  for (let span = first; span < first + count * 8; span += 8) {
    const start = engine.bytes.readUInt32LE(span)
    const text = engine.bytes.toString('utf8', start, start + engine.bytes.readUInt32LE(span + 4))
    const rewritten = rewrite(text)
    opaque += rewritten.opaque
    if (rewritten.text === text) continue
    const bytes = Buffer.from(rewritten.text)
    const made = engine.put(engine.wasm.make(bytes.length), bytes)
    engine.bytes.writeUInt32LE(made, span)
    engine.bytes.writeUInt32LE(bytes.length, span + 4)
  }
  return opaque
}
