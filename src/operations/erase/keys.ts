import type { CurrentConfig } from '../../config/load.ts'
import type { RowTree } from '../../engine/added-columns.ts'
import { widthOf } from '../../engine/column.ts'
import type { Leaf } from '../../engine/tree.ts'
import { decimalOf } from '../../engine/types.ts'
import type { ExactJson } from '../../formats/format.ts'
import { KeySet } from '../../tasks/current/key-set.ts'
import { keysOf, readKeys, textsOf } from '../../tasks/current/keys.ts'
import { changeColumns, type KeySource, type Side } from '../../tasks/current/shape.ts'
import { LeafValues } from '../../tasks/rows/leaf-values.ts'
import type { FileGroup } from '../../tasks/rows/stored-rows.ts'
import { valuesAt } from './field-paths.ts'
import type { Search } from './search.ts'
import { bytesOfHex, literalOf } from './wanted.ts'

/** Reads keys as the merge does, as text that is the same for a row of the log, a row of the current table and a letter. */
export class KeyTexts {
  private readonly sources: KeySource[]
  private known: KeySet | undefined

  constructor(
    private readonly search: Search,
    config: CurrentConfig,
    private readonly tree: RowTree,
    side: Side,
  ) {
    this.sources = changeColumns(config, tree, side).key
  }

  /** Empty for a row without a key. */
  async ofRows(group: Pick<FileGroup, 'rows' | 'values'>, kept?: Uint32Array): Promise<string[]> {
    return textsOf(await readKeys(group, this.sources, kept))
  }

  /** The rows that have one of the search's keys. */
  async rowsIn(group: FileGroup): Promise<number[]> {
    const { keys } = this.search
    if (this.known?.size !== keys.size) {
      this.known = new KeySet(keys.size)
      this.known.add(keysOf([...keys]))
    }
    return [...this.known.match(await readKeys(group, this.sources)).rows]
  }

  /** That of the row which the event would become. Undefined if that cannot be told. */
  async ofEvent(event: Record<string, ExactJson>): Promise<string | undefined> {
    let isKnown = true
    const valuesOf = (leaf: Leaf) => {
      const [value = null] = valuesAt(event, leaf.path.join('.'))
      const bytes = value === null ? null : this.stored(String(value), leaf)
      isKnown &&= bytes !== undefined
      return oneValue(leaf, bytes ?? null)
    }
    const [key] = await this.ofRows({
      rows: 1,
      values: async (leaves) => leaves.map((at) => valuesOf(this.tree.leaves[at])),
    })
    return isKnown ? key : undefined
  }

  /** As its column holds a value. An event does not tell the unit of a time. */
  private stored(text: string, { type, path }: Leaf): Buffer | undefined {
    const { added, rules, dataset } = this.search
    if (type === 'string' || type === 'binary') {
      const isHex = type === 'binary' || (path[0] === added.key && dataset.config.key !== 'decoded')
      const bytes = (isHex && bytesOfHex(text)) || Buffer.from(text)
      return rules?.actionAt(path.join('.')) === 'hash' ? Buffer.from(rules.hash(bytes)) : bytes
    }
    if (type === 'boolean') return Buffer.of(Number(text === 'true'))
    const [whole, places = ''] = literalOf(text)?.split('.') ?? []
    const scale = decimalOf(type)?.scale ?? 0
    if (!/\d/.test(whole ?? '') || places.length > scale || /^(timestamp|float|double)/.test(type)) return undefined
    const width = widthOf(type)
    const digits = BigInt.asUintN(8 * width, BigInt(whole + places.padEnd(scale, '0')))
    const bytes = Buffer.from(digits.toString(16).padStart(2 * width, '0'), 'hex')
    return width === 16 ? bytes : bytes.reverse()
  }
}

/** A string has its length before it, and there is room to read whole words after it. */
const LEAD = 4

function oneValue(leaf: Leaf, value: Buffer | null): LeafValues {
  const bytes = Buffer.alloc(LEAD + (value?.length ?? 0) + 4)
  bytes.writeInt32LE(value?.copy(bytes, LEAD) ?? 0)
  return new LeafValues(leaf, Uint8Array.of(value ? leaf.def : 0), undefined, bytes, Int32Array.of(value ? LEAD : -1))
}
