import { Column, widthOf } from './column.ts'
import { Engine } from './engine.ts'
import type { Leaf } from './tree.ts'

interface Allocation {
  engine: Engine
  address: number
}

function free({ engine, address }: Allocation): void {
  engine.wasm.freeColumns(address)
  engine.leave()
}

/** For columns whose user has failed before it could free them. */
const abandoned = new FinalizationRegistry(free)

/** The columns of some leaves, in an engine's memory until they are freed. */
export class Columns {
  readonly engine: Engine
  readonly address: number
  private readonly constants = new Map<string | Uint8Array, number>()

  constructor(
    private readonly leaves: Leaf[],
    engine?: Engine,
  ) {
    this.engine = Engine.join(engine)
    const { wasm } = this.engine
    this.address = wasm.newColumns(leaves.length)
    for (const [index, { def, rep, type }] of leaves.entries())
      wasm.defineColumn(this.addressOf(index), def, rep, widthOf(type), Number(type === 'float' || type === 'double'))
    abandoned.register(this, { engine: this.engine, address: this.address }, this)
  }

  addressOf(leaf: number): number {
    return this.engine.wasm.columnAt(this.address, leaf)
  }

  at(leaf: number): Column {
    return new Column(this.engine, this.addressOf(leaf), this.leaves[leaf])
  }

  /** Puts the rows in another order, in which `take` then hands them out. Only `clear` may follow that. */
  sort(order: Int32Array): void {
    const { engine, address } = this
    engine.window = undefined
    engine.withRoom(order.byteLength, (room) => engine.wasm.sortRows(address, engine.put(room, order)))
  }

  /** The next rows of a leaf. The column lasts until the next call. */
  take(leaf: number, rows: number): Column {
    return new Column(this.engine, this.engine.wasm.takePart(this.addressOf(leaf), rows), this.leaves[leaf])
  }

  /** The address of a copy of a program, or of a name after its length, which lasts until `clear`. */
  place(constant: string | Uint8Array): number {
    let address = this.constants.get(constant)
    if (address === undefined) {
      const bytes = typeof constant === 'string' ? withLength(constant) : constant
      address = this.engine.put(this.engine.wasm.placeConstant(this.address, bytes.length), bytes)
      this.constants.set(constant, address)
    }
    return address
  }

  /** Keeps the memory for the next rows. */
  clear(): void {
    this.engine.wasm.clearColumns(this.address)
    this.constants.clear()
  }

  free(): void {
    abandoned.unregister(this)
    free(this)
  }
}

function withLength(name: string): Buffer {
  const bytes = Buffer.from(`0000${name}`)
  bytes.writeUInt32LE(bytes.length - 4)
  return bytes
}
