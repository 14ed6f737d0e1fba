import type { CauseCode, CauseKind } from '../core/errors.ts'
import { AVRO_LOOP } from './wasm/codes.ts'

/**
 * Converts a value that is too rare for the engine to have a step for it. It reads from the start of `bytes`, which end
 * with the event, and then calls `add` once, with text or with a column's bytes. Returns how many it read, or a defect.
 */
export type Converter = (bytes: Buffer, add: (value: string | Uint8Array) => void) => number

export interface Explanation {
  code: CauseCode
  kind?: CauseKind
  message: string
  path?: string
}

/** How the engine fills the columns of one schema from one type's values. It is data: no code is made at run time. */
export interface Program {
  readonly code: Uint8Array
  readonly converters: Converter[]
  /** The most memory that a row takes beyond its bytes and what is charged to its event. */
  readonly weight: number
  /** @param rest the value from the failing byte on, for a type that has `forEvent` */
  explain(defect: number, step: number, rest: Uint8Array): Explanation
}

/** Lays out a program's steps and data as 32-bit words. The first two are the place of the first step, and the loop. */
export class Assembler {
  private readonly words = [0, 0]

  /** Returns their place. A bigint takes two words. */
  add(operands: readonly (number | bigint)[]): number {
    const place = this.words.length * 4
    for (const operand of operands) {
      if (typeof operand === 'number') this.words.push(operand)
      else this.words.push(Number(BigInt.asIntN(32, operand)), Number(BigInt.asIntN(32, operand >> 32n)))
    }
    return place
  }

  addBytes(bytes: Uint8Array): number {
    const words = new Int32Array(Math.ceil(bytes.length / 4))
    new Uint8Array(words.buffer).set(bytes)
    return this.add(Array.from(words))
  }

  /** For a word that is known only once later steps have their places. */
  patch(place: number, index: number, word: number): void {
    this.words[place / 4 + index] = word
  }

  finish(firstStep: number, loop = AVRO_LOOP): Uint8Array {
    this.words[0] = firstStep
    this.words[1] = loop
    return new Uint8Array(Int32Array.from(this.words).buffer)
  }
}
