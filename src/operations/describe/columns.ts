import { type ColumnType, describeType, type Field, innerType, type StructType } from '../../engine/types.ts'
import { shortType } from '../../engine/widening.ts'
import type { DatedSchema } from '../../table/table-format.ts'

export interface ColumnDescription {
  /** As in `items[].price`. A map's values are under `name{}`. */
  path: string
  /** The fields of a struct are not part of it: they follow as columns of their own. */
  type: string
  /** How many structs it is in. */
  depth: number
  comment?: string
}

/** What one commit did to the columns. Of a struct that came or went, the fields are not listed. */
export interface ColumnChange {
  version: number
  /** An ISO time. Null if the commit is gone, and then `version` is the first that is known to have the change. */
  time: string | null
  /** `from` is null for an added column, and `to` for a dropped one. */
  columns: { path: string; from: string | null; to: string | null }[]
}

export interface ColumnHistory {
  columns: ColumnDescription[]
  /** Newest first. */
  columnChanges: ColumnChange[]
  /** Changes up to this version are not listed, as there are too many or the history has expired. 0 if all are. */
  changesSince: number
}

const MOST_CHANGES = 20

/** @param schemas newest first */
export async function columnHistory(schemas: AsyncIterable<DatedSchema>): Promise<ColumnHistory> {
  const history: ColumnHistory = { columns: [], columnChanges: [], changesSince: 0 }
  let later: (DatedSchema & { columns: ColumnDescription[] }) | undefined
  for await (const dated of schemas) {
    const columns = [...columnsIn(dated.schema)]
    if (later) {
      const changed = differences(columns, later.columns)
      const time = new Date(later.time ?? Number.NaN).toJSON()
      if (changed.length > 0) history.columnChanges.push({ version: later.version, time, columns: changed })
    } else history.columns = columns
    later = { ...dated, columns }
    history.changesSince = dated.version
    if (history.columnChanges.length === MOST_CHANGES) break
  }
  return history
}

function* columnsIn({ fields }: StructType, outer = '', depth = 0): Generator<ColumnDescription> {
  for (const field of fields) {
    const { comment } = field.metadata ?? {}
    const path = outer + field.name
    const { type, inner, suffix = '' } = outline(field.type, field)
    yield { path, type, depth, ...(typeof comment === 'string' && { comment }) }
    if (inner) yield* columnsIn(inner, `${path}${suffix}.`, depth + 1)
  }
}

/** A type down to the first struct in it, that struct, and what the way there adds to a path. */
function outline(type: ColumnType, holder?: Field): { type: string; inner?: StructType; suffix?: string } {
  if (typeof type === 'string') return { type: shortType(type, holder) }
  if (type.type === 'struct') return { type: 'struct', inner: type }
  if (type.type !== 'array' && type.type !== 'map') return { type: describeType(type) }
  const { type: held, inner, suffix = '' } = outline(innerType(type))
  return type.type === 'array'
    ? { type: `array<${held}>`, inner, suffix: `[]${suffix}` }
    : { type: `map<${describeType(type.keyType)}, ${held}>`, inner, suffix: `{}${suffix}` }
}

function differences(before: ColumnDescription[], after: ColumnDescription[]): ColumnChange['columns'] {
  const [was, is] = [before, after].map((columns) => new Map(columns.map(({ path, type }) => [path, type])))
  const retyped = after.filter(({ path, type }) => (was.get(path) ?? type) !== type)
  return [...lackingIn(was, after), ...retyped, ...lackingIn(is, before)].map(({ path }) => ({
    path,
    from: was.get(path) ?? null,
    to: is.get(path) ?? null,
  }))
}

/** The outermost of the columns whose paths are not known. */
function lackingIn(known: Map<string, string>, columns: ColumnDescription[]): ColumnDescription[] {
  let lackingDepth = Infinity
  return columns.filter(({ path, depth }) => {
    if (depth > lackingDepth) return false
    lackingDepth = known.has(path) ? Infinity : depth
    return !known.has(path)
  })
}
