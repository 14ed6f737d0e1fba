import { followRenames, freeName, type NamedField, pairColumns, takenNames } from '../../engine/field-names.ts'
import { LIMITS, MAX_COLUMN_DEPTH, PartCounter, tooManyColumns } from '../../engine/limits.ts'
import {
  AVRO_JSON,
  BRANCH,
  commentNote,
  DECIMAL_TEXT,
  EMPTY_RECORD,
  GUESSED,
  isTimeName,
  MEANING,
  meaningOf,
  SOURCE_NAME,
  TIME_TYPES,
  withAliases,
} from '../../engine/meanings.ts'
import { TYPE_NAME } from '../../engine/merge.ts'
import {
  arrayOf,
  type ColumnType,
  decimalOf,
  type Field,
  field,
  innerType,
  isStorable,
  isStruct,
  MAX_PRECISION,
  mapOf,
  type ScalarType,
  type StructType,
  structOf,
  withInnerType,
} from '../../engine/types.ts'
import {
  isNumber,
  isUnionStruct,
  joinedDecimal,
  KEEP_TYPES,
  mixesLongAndReal,
  ON_REQUEST,
  type Retyping,
  retypedField,
  SAME_KIND,
  SPLIT_NUMBERS,
  widerScalar,
} from '../../engine/widening.ts'
import { shortName } from '../names.ts'
import { type AvroType, answersTo, branchesOf, branchName, type CollectionType, type RecordType } from './schema.ts'

const RECORD_NAME = 'record-name'

/** The field in which a struct that several records share says which of them a row holds. */
export const isRecordName = (field: Field) => meaningOf(field) === RECORD_NAME
export const namesRecords = (type: ColumnType) => isStruct(type) && type.fields.some(isRecordName)

export interface Member extends NamedField {
  type: AvroType
  doc?: string
}

/** What a schema gives the top level of a table. */
const topLevelOf = (type: AvroType): Member[] => (type.kind === 'record' ? type.fields : [{ name: 'value', type }])

export const DURATION = structOf(['months', 'days', 'milliseconds'].map((name) => field(name, 'long')))

const FINE_TIMES: unknown[] = ['timestamp-nanos', 'local-timestamp-nanos', 'zoned-timestamp']

/** Widens a table's schema for an Avro type. Whether a value fits a column that keeps its type is seen later. */
export class Fitter {
  /** Whether it has met a time that may be finer than microseconds. */
  hasNanos = false
  private columns = 0
  private readonly parts = new PartCounter()
  private readonly ancestors = new Set<RecordType>()
  /** What the type that was fitted last has to say in its field's metadata. */
  private meaning: string | undefined
  private typeName: string | undefined
  private isGuess = false
  /** Whether that takes the place of what the field has said so far. */
  private isReplaced = false

  /** @param pinned keeps ints as integers, where a followed dataset is ready for its writers to change to long */
  constructor(
    private readonly pinned: boolean,
    private readonly retyping: Retyping = KEEP_TYPES,
  ) {}

  /** Returns `schema` itself if it needs no new column. `reserved` are the names that no Avro field may take. */
  value(type: AvroType, schema: StructType, reserved: readonly string[]): StructType {
    if (type.kind === 'record') this.ancestors.add(type)
    return this.struct(topLevelOf(type), schema, 0, { reserved })
  }

  /** The same for one column of a given name. */
  column(name: string, type: AvroType, schema: StructType): StructType {
    const known = schema.fields.find((field) => field.name === name)
    const [fitted] = this.struct([{ name, type }], structOf(known ? [known] : []), 0, {}).fields
    if (fitted === known) return schema
    return structOf(
      known ? schema.fields.map((field) => (field === known ? fitted : field)) : [...schema.fields, fitted],
    )
  }

  private struct(
    members: Member[],
    known: StructType,
    depth: number,
    { reserved = [] as readonly string[], union = false },
  ): StructType {
    const fields = [...known.fields]
    const places = new Map(fields.map((field, index) => [field, index]))
    const columns = fields.filter((field) => !reserved.includes(field.name) && !isRecordName(field))
    const pairs = union
      ? pairBranches(members, columns)
      : followRenames(members, columns, (member, column) => this.isAlike(member.type, column, depth + 1))
    const added = new Map<string, number>()
    const taken = takenNames([...reserved, ...fields.map(({ name }) => name)])
    for (const [at, member] of members.entries()) {
      const { column, aliases } = pairs[at]
      // A lax schema's union may have one branch twice.
      const index = column ? places.get(column) : added.get(member.name)
      const old = index === undefined ? undefined : fields[index]
      const type = this.type(member.type, old?.type, depth + 1, old)
      const { meaning, typeName, isGuess, isReplaced } = this
      this.meaning = this.typeName = undefined
      this.isGuess = this.isReplaced = false
      // A union's field is named after its type already.
      const isNews =
        typeName !== undefined && !(union && typeName === member.name) && (isReplaced || !old?.metadata[TYPE_NAME])
      const named = isNews && { [TYPE_NAME]: typeName }
      const notes = { ...(meaning && { [MEANING]: meaning }), ...(isGuess && { [GUESSED]: true }), ...named }
      if (old) {
        const fitted = type !== old.type || named ? { ...old, type, metadata: { ...old.metadata, ...named } } : old
        fields[index as number] = withAliases(isReplaced ? retypedField(old, type, notes) : fitted, aliases)
        continue
      }
      const name = freeName(union ? shortName(member.name) : member.name, taken)
      const source = union ? { [BRANCH]: member.name } : name === member.name ? {} : { [SOURCE_NAME]: member.name }
      const metadata = { ...source, ...notes, ...commentNote(member.doc) }
      added.set(member.name, fields.push(withAliases(field(name, type, metadata), aliases)) - 1)
    }
    return fields.some((field, index) => field !== known.fields[index]) ? structOf(fields) : known
  }

  /** Whether a new column for the type would be of the same sort as this one. */
  private isAlike(type: AvroType, column: Field, depth: number): boolean {
    const fitter = new Fitter(this.pinned)
    for (const record of this.ancestors) fitter.ancestors.add(record)
    const fresh = fitter.type(type, undefined, depth)
    return sortOf(fresh) === sortOf(column.type) && fitter.meaning === meaningOf(column)
  }

  /** @param holder the field that has the `known` type, or whose array or map has it */
  private type(type: AvroType, known: ColumnType | undefined, depth: number, holder?: Field): ColumnType {
    const all = branchesOf(type)
    this.parts.add(all.length)
    const branches = all.filter(({ kind }) => kind !== 'null')
    const replaced = known && holder && branches.length > 0 && this.replacement(branches, known, depth, holder)
    if (replaced) {
      this.isReplaced = true
      return replaced
    }
    if (isUnionStruct(known) || (!known && branches.length > 1 && depth <= MAX_COLUMN_DEPTH)) {
      return this.union(branches, (known as StructType | undefined) ?? structOf([]), depth)
    }
    if (branches.length > 1)
      return known && holder ? this.narrowed(branches, known, depth, holder) : this.leaf('string', AVRO_JSON)
    const [only] = branches
    this.isGuess = !only && !known
    if (!only) return known ?? this.leaf('string')
    const column = this.branch(
      only,
      typeof known === 'string' && holder ? this.promoted(known, only, holder) : known,
      depth,
      holder,
    )
    // A type that does not fit the column is not what the column was made for.
    if ('name' in only && (!known || isStruct(known) === (only.kind === 'record'))) this.typeName = only.name
    return column
  }

  private union(branches: AvroType[], known: StructType, depth: number): ColumnType {
    return this.struct(
      branches.map((branch) => ({ name: branchName(branch), type: branch })),
      known,
      depth,
      { union: true },
    )
  }

  /** The type that also holds every value of the branch, if the column's values keep their meaning in it. */
  private promoted(known: ScalarType, branch: AvroType, holder: Field): ScalarType {
    const { type, meaning } = scalarOf(branch, true) ?? {}
    // Whole numbers that become decimals have most likely changed their unit.
    const isPlain = !meaning && !meaningOf(holder) && typeof type === 'string' && !decimalOf(type) === !decimalOf(known)
    return isPlain ? widerScalar(known, type, this.retyping) : known
  }

  /** The column that takes the place of one whose type, or its meaning, is to change altogether. */
  private replacement(branches: AvroType[], known: ColumnType, depth: number, holder: Field): ColumnType | undefined {
    const { retyping } = this
    const [only] = branches.length === 1 ? branches : []
    const scalar = only && scalarOf(only, this.pinned)
    const meaning = typeof known === 'string' ? meaningOf(holder) : undefined
    const anew = () => this.type(only ?? { kind: 'union', branches }, undefined, depth)
    if (known === 'string' && GUESSED in holder.metadata)
      return retyping >= SAME_KIND || (scalar?.type === 'string' && !scalar.meaning) ? anew() : undefined
    if (meaning === EMPTY_RECORD && only?.kind === 'record' && only.fields.length > 0 && retyping >= SAME_KIND) {
      return this.ancestors.has(only) || depth > MAX_COLUMN_DEPTH || scalar ? undefined : anew()
    }
    if (retyping < ON_REQUEST || meaning === AVRO_JSON || isUnionStruct(known) || namesRecords(known)) return undefined
    if (!isStorable(known)) return undefined
    if (scalar && outgrowsDecimals(scalar, known)) return this.leaf('string', DECIMAL_TEXT)
    if (scalar && isFinerTime(scalar, meaning)) return anew()
    const takes = (branch: AvroType) => this.takes(known, meaning, branch)
    if (only && takes(only)) return undefined

    // The values that the column has go to the first field, named after the branch that they came from.
    const barred = lookalikes(branches, known, holder, false)
    const owners = branches.filter((branch) => takes(branch) && !barred.has(branch))
    const owner = owners.find((branch) => scalarOf(branch, true)?.type === known) ?? owners[0]
    const name = owner ? branchName(owner) : formerBranch(known, holder)
    if (!owner && branches.some((branch) => branchName(branch) === name)) return undefined
    const notes = Object.entries(holder.metadata).filter(([key]) => key === MEANING || key === GUESSED)
    const first = field(freeName(shortName(name), new Map()), known, { [BRANCH]: name, ...Object.fromEntries(notes) })
    return this.union(branches, structOf([first]), depth)
  }

  /** Whether the column, widened if need be, is of the sort in which the branch's values belong. */
  private takes(column: ColumnType, meaning: unknown, branch: AvroType): boolean {
    const scalar = scalarOf(branch, true)
    if (!scalar)
      return typeof column === 'string'
        ? branch.kind === 'record' && meaning === EMPTY_RECORD
        : column.type === (branch.kind === 'record' ? 'struct' : branch.kind)
    if (typeof column !== 'string' || typeof scalar.type !== 'string') return isStruct(column) && isStruct(scalar.type)
    if (this.retyping >= SPLIT_NUMBERS && !meaning && mixesLongAndReal(column, scalar.type)) return false
    // A column that was made before a logical type had its own keeps taking it.
    if (column === 'string' && !meaning && branch.kind === 'string') return true
    return familyOf(column, meaning) === familyOf(scalar.type, scalar.meaning)
  }

  /** A union, in a column that was made for one type. */
  private narrowed(branches: AvroType[], known: ColumnType, depth: number, holder: Field): ColumnType {
    const needsNames = isStruct(known) && !namesRecords(known) && recordsMustShare(branches, holder)
    const column = needsNames ? withRecordName(known) : known
    const barred = lookalikes(branches, column, holder, namesRecords(column))
    return branches.reduce((soFar: ColumnType, branch) => {
      // A barred branch adds no column, but counts toward the limits.
      const wider = this.branch(branch, soFar, depth, holder)
      return barred.has(branch) ? soFar : wider
    }, column)
  }

  private branch(type: AvroType, known: ColumnType | undefined, depth: number, holder?: Field): ColumnType {
    if (typeof known === 'string') return this.leaf(known)
    this.hasNanos ||= FINE_TIMES.includes(type.logical?.name)
    const scalar = scalarOf(type, this.pinned)
    if (scalar || (type.kind !== 'record' && type.kind !== 'array' && type.kind !== 'map'))
      return known ?? this.leaf(scalar?.type ?? 'string', scalar?.meaning)
    if (depth > MAX_COLUMN_DEPTH || (type.kind === 'record' && this.ancestors.has(type))) {
      return known ?? this.leaf('string', AVRO_JSON)
    }
    if (type.kind === 'record') return this.record(type, known, depth)
    const inner = depth + levelsOf(type)
    if (!known) return (type.kind === 'array' ? arrayOf : mapOf)(this.type(type.items, undefined, inner))
    if (known.type === 'struct' || known.type !== type.kind) return known
    return withInnerType(known, this.type(type.items, innerType(known), inner, holder))
  }

  private record(type: RecordType, known: ColumnType | undefined, depth: number): ColumnType {
    if (known && !isStruct(known)) return known
    // Parquet has no struct without fields.
    if (!known && type.fields.length === 0) return this.leaf('boolean', EMPTY_RECORD)
    this.ancestors.add(type)
    const struct = this.struct(type.fields, known ?? structOf([]), depth, {})
    this.ancestors.delete(type)
    return struct
  }

  private leaf(type: ColumnType, meaning?: string): ColumnType {
    if (++this.columns > LIMITS.columns) throw tooManyColumns()
    this.meaning = meaning
    return type
  }
}

interface Scalar {
  type: ColumnType
  meaning?: string
}

/** The new column for a single value. Undefined for a record, an array or a map. */
function scalarOf({ kind, logical }: AvroType, keepsInts: boolean): Scalar | undefined {
  if (logical?.name === 'decimal') {
    const { precision, scale } = logical
    if (precision <= MAX_PRECISION && scale >= 0 && scale <= precision)
      return { type: `decimal(${precision},${scale})` }
  }
  if (logical?.name === 'decimal' || logical?.name === 'big-decimal' || logical?.name === 'variable-decimal')
    return { type: 'string', meaning: DECIMAL_TEXT }
  if (kind === 'record' || kind === 'array' || kind === 'map') return undefined
  if (logical?.name === 'duration') return { type: DURATION }
  if (logical?.name === 'zoned-timestamp') return { type: 'timestamp' }
  if (logical?.name === 'uuid' || kind === 'enum') return { type: 'string' }
  if (kind === 'bytes' || kind === 'fixed') return { type: 'binary' }
  const plain = kind === 'int' ? (keepsInts ? 'integer' : 'long') : (kind as ColumnType)
  if (!isTimeName(logical?.name)) return { type: plain }
  const { family } = TIME_TYPES[logical.name]
  if (family === 'time') return { type: plain, meaning: logical.name }
  return { type: family === 'date' ? 'date' : family === 'instant' ? 'timestamp' : 'timestamp_ntz' }
}

/** Columns of one family take each other's values, as far as those fit. */
function familyOf(type: ScalarType, meaning: unknown): string {
  if (isTimeName(meaning))
    return { time: 'time', date: 'date', instant: 'timestamp', local: 'timestamp_ntz' }[TIME_TYPES[meaning].family]
  if (decimalOf(type) || meaning === DECIMAL_TEXT) return 'decimal'
  return meaning ? String(meaning) : isNumber(type) ? 'number' : type === 'binary' ? 'string' : type
}

/** Whether no decimal column holds both. */
function outgrowsDecimals({ type, meaning }: Scalar, column: ColumnType): boolean {
  const [ours, theirs] = [decimalOf(column), decimalOf(type)]
  return ours !== null && (theirs ? joinedDecimal(ours, theirs).precision > MAX_PRECISION : meaning === DECIMAL_TEXT)
}

function isFinerTime({ type, meaning }: Scalar, meant: unknown): boolean {
  if (!isTimeName(meaning) || !isTimeName(meant) || type !== 'long') return false
  return (
    TIME_TYPES[meaning].family === TIME_TYPES[meant].family && TIME_TYPES[meaning].digits > TIME_TYPES[meant].digits
  )
}

const BRANCH_NAMES: Record<string, string> = {
  byte: 'int',
  short: 'int',
  integer: 'int',
  date: 'int',
  binary: 'bytes',
  timestamp: 'long',
  timestamp_ntz: 'long',
}

/** The branch that has most likely filled a column, where no branch of today's type fits it. */
function formerBranch(column: ColumnType, { metadata }: Field): string {
  if (TYPE_NAME in metadata) return String(metadata[TYPE_NAME])
  if (typeof column !== 'string') return column.type === 'struct' ? 'record' : column.type
  return decimalOf(column) ? 'bytes' : (BRANCH_NAMES[column] ?? column)
}

function pairBranches(members: Member[], columns: Field[]) {
  const paired = pairColumns(
    members.map(({ name }) => name),
    columns,
  )
  return members.map(({ name }) => ({ column: paired.get(name), aliases: [] }))
}

function sortOf(type: ColumnType): string {
  if (typeof type === 'string') return type === 'integer' ? 'long' : type
  return isUnionStruct(type) ? 'union' : type.type
}

/** Arrow nests a map's values two levels down. Arrays of arrays count double too: each doubles DuckDB's time. */
const levelsOf = ({ kind, items }: CollectionType) =>
  kind === 'map' || branchesOf(items).some((branch) => branch.kind === 'array') ? 2 : 1

function withRecordName({ fields }: StructType): StructType {
  const name = freeName('_branch', takenNames(fields.map(({ name }) => name)))
  return structOf([...fields, field(name, 'string', { [MEANING]: RECORD_NAME })])
}

/** Branches of one shape would look alike in a column. Numbers have none: 5 is the same as an int and as a long. */
function shapeOf({ kind, logical }: AvroType): string | undefined {
  if (logical?.name === 'decimal' || logical?.name === 'variable-decimal') return 'decimal'
  if (logical?.name === 'duration') return 'duration'
  if (kind === 'record') return kind
  return kind === 'string' || kind === 'bytes' || kind === 'enum' || kind === 'fixed' ? 'bytes' : undefined
}

/**
 * Whether a union's records have to share a struct, since it does not say which of them it was made for. Each row
 * then names its own.
 */
const recordsMustShare = (branches: AvroType[], { metadata }: Field) =>
  !(TYPE_NAME in metadata) && branches.filter((branch) => shapeOf(branch) === 'record').length > 1

/**
 * The branches of a union that must stay out of a column made for one type, as their values would pass for another's.
 * @param namesRecords whether the column is a struct whose rows name their record
 */
export function lookalikes(branches: AvroType[], column: ColumnType, field: Field, namesRecords: boolean) {
  const barred = new Set<AvroType>()
  if (branches.length < 2) return barred
  for (const shape of new Set(branches.map(shapeOf))) {
    if (shape === undefined || (shape === 'record' && namesRecords)) continue
    const alike = branches.filter((branch) => shapeOf(branch) === shape)
    const owner = alike.length === 1 ? alike[0] : ownerAmong(alike, column, field.metadata[TYPE_NAME])
    for (const branch of alike) if (branch !== owner) barred.add(branch)
  }
  return barred
}

function ownerAmong(alike: AvroType[], column: ColumnType, name: unknown): AvroType | undefined {
  const plain = alike.find(({ kind }) => kind === (column === 'string' ? 'string' : 'bytes'))
  // New branches are usually added at the end.
  if (typeof name !== 'string') return plain ?? alike[0]
  const named = alike.filter((branch) => 'name' in branch).filter((branch) => answersTo(branch, name))
  return named.length === 1 ? named[0] : (named.find((branch) => branch.name === name) ?? plain)
}
