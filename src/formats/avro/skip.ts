import { Engine } from '../../engine/engine.ts'
import { Assembler } from '../../engine/program.ts'
import { BLOCKS, END, INTEGER, RECORD, SIZED, SPAN, UNION } from '../../engine/wasm/codes.ts'
import { type AvroType, type RecordType, takesNoBytes } from './schema.ts'
import { itemCost, sizeOf } from './wire.ts'

const SIZES = { boolean: 1, float: 4, double: 8 }

/** Compiles types to the lists of engine/wasm/avro-skip.ts. */
export class SkipLists {
  private readonly records = new Map<RecordType, number>()

  constructor(private readonly out: Assembler) {}

  listOf(type: AvroType, before: number[] = []): number {
    return this.out.add([...before, ...this.step(type), END])
  }

  private step(type: AvroType): number[] {
    if (takesNoBytes(type)) return []
    switch (type.kind) {
      case 'int':
      case 'enum':
      case 'long':
        return [INTEGER, Number(type.kind === 'long')]
      case 'boolean':
      case 'float':
      case 'double':
        return [SPAN, SIZES[type.kind]]
      case 'array':
      case 'map': {
        const { weight, leastBytes } = itemCost(type, 1)
        const item = this.listOf(type.items, type.kind === 'map' ? [SPAN, SIZED] : [])
        return [BLOCKS, this.out.add([weight, leastBytes, item])]
      }
      case 'union':
        return [UNION, this.out.add([type.branches.length, ...type.branches.map((branch) => this.listOf(branch))])]
      case 'record':
        return [RECORD, this.records.get(type) ?? this.fields(type)]
      default:
        return [SPAN, sizeOf(type)]
    }
  }

  /** A record may hold itself, so its list has a place before it has steps. */
  private fields(type: RecordType): number {
    const list = this.out.add([...type.fields.flatMap(() => [END, 0]), END])
    this.records.set(type, list)
    for (const [index, word] of type.fields.flatMap((field) => this.step(field.type)).entries())
      this.out.patch(list, index, word)
    return list
  }
}

/** Finds where values of one type end. Throws a `RangeError` if one nests too deeply for the stack. */
export class Skipper {
  private readonly code: Uint8Array

  /** @param isStrict whether to check integers and limits too. What text holds is never checked */
  constructor(
    type: AvroType,
    private readonly isStrict: boolean,
  ) {
    const out = new Assembler()
    this.code = out.finish(new SkipLists(out).listOf(type))
  }

  /** Whether the bytes are exactly as many values as `ends` has room for. If so, it gets the end of each. */
  fills(bytes: Uint8Array, ends: Int32Array): boolean {
    const { code, isStrict } = this
    const engine = Engine.join()
    try {
      return engine.withRoom(code.length + ends.byteLength + bytes.length, (program) => {
        const found = engine.put(program, code) + code.length
        const start = engine.put(found + ends.byteLength, bytes)
        if (!engine.wasm.findEnds(program, start, bytes.length, found, ends.length, Number(isStrict))) return false
        ends.set(new Int32Array(engine.bytes.buffer, found, ends.length))
        return true
      })
    } finally {
      engine.leave()
    }
  }
}
