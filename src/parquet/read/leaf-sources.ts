import { type ColumnNode, type ColumnTree, isLeftOut } from '../../engine/tree.ts'
import { decimalOf, describeType, type ScalarType } from '../../engine/types.ts'
import { isPromotion } from '../../engine/widening.ts'
import { physicalOf } from '../write/schema.ts'
import type { Conversion } from './conversions.ts'
import { fieldsOf, type StoredElement, type StoredNode } from './footer.ts'

/** Where a file keeps one leaf of the table's schema. */
export interface LeafSource {
  /** The file's column that has the levels; -1 if the file lacks the whole top-level field. */
  column: number
  /** Absent if the file lacks the leaf. The column is then a sibling, which tells where the parent is null. */
  element?: StoredElement
  /** For each definition level of that column, the leaf's. */
  defs: Uint8Array
  maxRep: number
  /** Entries that repeat more deeply than this belong to the sibling alone. */
  keptRep: number
  /** Set if the leaf's type is wider than the file's, or its levels are others: its pages cannot be copied. */
  isRetyped?: boolean
  conversion?: Conversion
  /** The column's type was a guess, so the leaf has no place for a value of it. */
  mustBeNull?: boolean
}

export const MISSING: LeafSource = { column: -1, defs: Uint8Array.of(0), maxRep: 0, keptRep: 0 }

/** Each small file may have a schema of its own. */
const MOST_KEPT_SOURCES = 20_000

/** Remembers the sources of the schemas that it has met, as most files share a few. */
export class SourceFinder {
  private readonly bySchema = new Map<string, LeafSource[]>()

  constructor(
    private readonly tree: ColumnTree,
    private readonly partitionColumns: string[],
    private readonly convert = (sources: LeafSource[]) => sources,
  ) {}

  /** Throws unless every value in the file has its exact place in the table. */
  sourcesOf(elements: StoredElement[]): LeafSource[] {
    const { bySchema } = this
    const key = JSON.stringify(elements)
    const sources = bySchema.get(key) ?? this.convert(leafSources(this.tree, elements, this.partitionColumns))
    if (bySchema.size * sources.length > MOST_KEPT_SOURCES) bySchema.clear()
    bySchema.set(key, sources)
    return sources
  }
}

function leafSources(tree: ColumnTree, elements: StoredElement[], partitionColumns: string[]): LeafSource[] {
  const sources: LeafSource[] = tree.leaves.map(() => MISSING)
  // Most columns have the same levels, and a typed array takes more memory than all the rest of a source.
  const sharedLevels = new Map<string, Uint8Array>()
  const hasIds = tree.fields[0]?.field.id !== undefined

  /** A column whose id the table lacks has been dropped, or is a partition's. */
  function matchIds(fields: ColumnNode[], stored: StoredNode[], defs: number[]): void {
    const byId = new Map(fields.map((node) => [node.field.id, node]))
    for (const child of stored) {
      if (child.id === undefined) throw new Error(`its column ${child.name} has no field id`)
      const node = byId.get(child.id)
      if (node) match(node, child, defs)
    }
  }

  function matchNames(fields: ColumnNode[], stored: StoredNode[], defs: number[]): void {
    const byName = new Map(fields.map((node) => [node.field.name, node]))
    for (const child of stored) {
      const node = byName.get(child.name)
      if (!node) throw new Error(`it has a column ${child.name}, which the table lacks`)
      byName.delete(child.name)
      match(node, child, defs)
    }
  }

  const matchFields = hasIds ? matchIds : matchNames

  function match(node: ColumnNode, stored: StoredNode, outer: number[]): void {
    const { type, children } = node
    const differs = () => new Error(`it stores ${node.field.name} in a form that Sluice does not convert`)
    if (stored.repetition === 'REPEATED') throw differs()
    if (isLeftOut(node)) {
      // Only a column that can hold nothing but null loses nothing.
      if (describeType(type) === 'void') return
      throw new Error(`it has the column ${node.field.name}, of type ${describeType(type)}, which Sluice cannot write`)
    }
    const defs = [...(stored.repetition === 'OPTIONAL' ? outer : outer.slice(0, -1)), node.def]
    const { column, def, rep } = stored.first
    const key = `${def} ${defs}`
    const levels = sharedLevels.get(key) ?? Uint8Array.from({ length: def + 1 }, (_, level) => defs[level] ?? node.def)
    sharedLevels.set(key, levels)
    const source = { column, defs: levels, maxRep: rep, keptRep: node.rep }
    if (typeof type === 'string') {
      const from = holds(stored, type) ? type : promotedFrom(stored, type)
      if (!from) throw differs()
      const promotion = from !== type && { isRetyped: true, conversion: { from, shift: 0 } }
      sources[node.from] = { ...source, element: stored, ...promotion }
    } else if (type.type === 'struct') {
      if (stored.type || stored.converted) throw differs()
      sources.fill(source, node.from, node.to)
      matchFields(children, stored.nodes, defs)
    } else {
      const [entry] = stored.nodes
      const isStandard =
        stored.nodes.length === 1 && entry.repetition === 'REPEATED' && !/^array$|_tuple$/.test(entry.name)
      if (!isStandard || entry.nodes.length !== children.length) throw differs()
      if (type.type === 'map' && entry.nodes[0].repetition !== 'REQUIRED') throw differs()
      for (const [at, child] of children.entries()) match(child, entry.nodes[at], [...defs, node.def + 1])
    }
  }

  const columns = fieldsOf(elements).filter(({ name }) => hasIds || !partitionColumns.includes(name))
  matchFields(tree.fields, columns, [0])
  return sources
}

/** The narrower type that the column had when the file was written. */
function promotedFrom(stored: StoredElement, type: ScalarType): ScalarType | undefined {
  const narrower: ScalarType[] = ['integer', 'float', `decimal(${stored.precision ?? 0},${stored.scale ?? 0})`]
  return narrower.find((from) => isPromotion(from, type) && holds(stored, from))
}

function holds({ type, length = 0, converted, scale = 0, precision = 0, logical }: StoredElement, wanted: ScalarType) {
  const decimal = decimalOf(wanted)
  const physical = physicalOf(wanted).type
  if (decimal) {
    const isConvertible = type === physical || (type === 'FIXED_LEN_BYTE_ARRAY' && length > 0 && length <= 16)
    return isConvertible && converted === 'DECIMAL' && scale === decimal.scale && precision === decimal.precision
  }
  if (wanted === 'timestamp' || wanted === 'timestamp_ntz') {
    const isMicros = logical ? logical.field_8?.field_2.field_2 : converted === 'TIMESTAMP_MICROS'
    return type === 'INT96' ? wanted === 'timestamp' : type === physical && Boolean(isMicros)
  }
  return type === physical && (converted ? /^(UTF8|DATE|INT_\d+)$/.test(converted) : !logical)
}
