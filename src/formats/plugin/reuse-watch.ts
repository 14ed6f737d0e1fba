import type { ParsedEntity } from '../../core/parser.ts'

/** A result as it was copied. */
interface Copy {
  known: unknown
  body?: Uint8Array
}

/** How many results must each have outlived the next call. */
const PROOFS = 100

/** Finds out whether a parser's results share memory, in which case its calls must not overlap. */
export class ReuseWatch {
  /** The overlapping calls whose results it has yet to see. */
  running = 0
  private proofs = 0
  private reuses = false
  private readonly objects = new WeakSet<object>()
  /** Where bodies have started. Buffers from Node's pool share their memory, but never a start. */
  private readonly starts = new WeakMap<ArrayBufferLike, Set<number>>()
  private last: { copy: Copy; readAgain(): Copy } | undefined

  get isFresh(): boolean {
    return !this.reuses && this.proofs >= PROOFS
  }

  /** Notices a result, a value or a body that has been returned before. */
  note(entity: ParsedEntity): void {
    if (this.reuses || typeof entity !== 'object' || entity === null) return
    const { body, value } = entity as { body?: unknown; value?: unknown }
    for (const each of [entity, value]) {
      if (typeof each !== 'object' || each === null) continue
      this.reuses ||= this.objects.has(each)
      this.objects.add(each)
    }
    if (!(body instanceof Uint8Array) || body.length === 0) return
    const starts = this.starts.get(body.buffer) ?? new Set()
    this.reuses ||= starts.has(body.byteOffset)
    this.starts.set(body.buffer, starts.add(body.byteOffset))
  }

  /** For a call that ran alone. Also notices that it has changed any part of the result before it. */
  test(entity: ParsedEntity, copy: Copy, readAgain: () => Copy): void {
    this.note(entity)
    const { last } = this
    if (last && !this.reuses) {
      if (!isUnchanged(last)) this.reuses = true
      // Writing the same values again would change nothing.
      else if (!isSame(last.copy, copy)) this.proofs++
    }
    this.last = this.reuses || this.isFresh ? undefined : { copy, readAgain }
  }
}

function isUnchanged({ copy, readAgain }: { copy: Copy; readAgain(): Copy }): boolean {
  try {
    return isSame(copy, readAgain())
  } catch {
    return false
  }
}

const isSame = (a: Copy, b: Copy) => a.known === b.known && (!a.body || !b.body || Buffer.compare(a.body, b.body) === 0)
