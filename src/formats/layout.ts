import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError, NonRecoverableEventError } from '../core/errors.ts'
import { type AddedOptions, addedFields, isAdded, rowNumberFields } from '../engine/added-columns.ts'
import { LIMITS, tooManyColumns } from '../engine/limits.ts'
import { mergeSchemas } from '../engine/merge.ts'
import { leavesLackingNanos, withNanos } from '../engine/nanos.ts'
import type { PartitionSpec } from '../engine/partition-parts.ts'
import type { Partitioner } from '../engine/partitioner.ts'
import { findSource, type Partitioning, partitionerFor } from '../engine/partitioning.ts'
import type { Program } from '../engine/program.ts'
import { RowBuffer } from '../engine/row-buffer.ts'
import { describeType, type Field, type StructType, structOf } from '../engine/types.ts'
import { KEEP_TYPES, ON_REQUEST, type Retyping, retype, SAME_KIND, WHEN_NEEDED } from '../engine/widening.ts'
import type { ChangeShape } from './changes/change-shape.ts'
import { demandsOf } from './changes/demands.ts'
import type { EventPart, EventType, JsonOptions, Pinned, Plan, PlanTarget } from './format.ts'
import type { FieldRules } from './rules/field-rules.ts'
import { type Remembered, withoutPlaceholders, withPlaceholders, withRemembered } from './rules/placeholders.ts'
import { admitColumns, copiesOf, type SuspectedCopy, watchesFor } from './rules/renames.ts'
import { Ruling } from './rules/ruling.ts'
import { NOTHING, WriterSchema } from './writer-schema.ts'

/** How a dataset's events become rows. */
export interface RowShape extends AddedOptions, Partitioning {
  /** Without one, the columns follow the writers. */
  pinned?: Pinned
  /** What the table's readers call columns of their own. */
  reservedNames?: readonly string[]
  rules?: FieldRules
  json?: JsonOptions
  /** For a dataset that keeps a current table. */
  current?: ChangeShape
}

/** A program; or the wider layout that the schema needs; or why no event of that schema can land. */
type Compiled = Program | Layout | NonRecoverableEventError

const MOST_PROPOSED_COLUMNS = 2 * LIMITS.columns

/** Held weakly, so that the cache of schemas bounds them. */
const byWriter = <Value = Compiled>() => ({
  value: new WeakMap<WriterSchema, Value>(),
  key: new WeakMap<WriterSchema, Value>(),
})

/** The columns of one version of a table's schema, partition columns aside, and the programs that fill them. */
export class Layout {
  /** As the table has it. The buffer's also has a placeholder for each dropped field. */
  readonly schema: StructType
  readonly buffer: RowBuffer
  readonly ruling: Ruling | undefined
  /** The leaves that must not have a hashed field's value. */
  readonly copies: SuspectedCopy[]
  readonly partitioner: Partitioner
  /** By partition column, the id of a schema that has been compiled, and lacks its source. */
  readonly sourceless = new Map<string, string>()
  private readonly programs = byWriter()
  /** Wider layouts that wait for a good event. Each is as large as the table, however small its writer's schema. */
  private proposals = byWriter()
  /** The same for events that have not fitted, by the level of retyping. Each is this layout if nothing is retyped. */
  private retypings = byWriter<Layout[]>()
  private proposedColumns = 0
  private copy: Layout | undefined

  private constructor(
    schema: StructType,
    readonly shape: RowShape,
    /** How far a writer's schema alone may change the columns' types. */
    private retyping: Retyping,
  ) {
    const { rules } = shape
    this.buffer = new RowBuffer(rules ? withPlaceholders(schema, rules) : schema, shape)
    this.schema = rules ? withoutPlaceholders(this.buffer.schema) : schema
    if (this.buffer.tree.leaves.length > LIMITS.columns) throw tooManyColumns()
    this.ruling = rules && new Ruling(rules, this.buffer.tree)
    this.copies = this.watchedParts.flatMap((part) => (this.ruling ? copiesOf(this.ruling, part) : []))
    this.buffer.rules = this.ruling?.columnRules(this.copies)
    this.buffer.demands = shape.current && demandsOf(shape.current, this.buffer.tree)
    this.partitioner = partitionerFor(shape, this.buffer)
  }

  /**
   * For a table with this schema, or for a new one. Throws `NeedsAttentionError` if the two cannot go together.
   * @param takesMisfit lets a pinned schema pass that `sluice widen` would make fit
   */
  static open(
    tableSchema: StructType | null,
    shape: RowShape,
    dropped: Remembered[] = [],
    takesMisfit = false,
  ): Layout {
    const stored =
      tableSchema?.fields.filter((field) => !shape.partitionBy.some(({ name }) => name === field.name)) ?? []
    const schema = addedFields(shape).reduce(withAddedField, structOf(stored))
    const layout = new Layout(
      shape.rules ? withRemembered(schema, dropped) : schema,
      shape,
      shape.pinned ? KEEP_TYPES : SAME_KIND,
    )
    // A key that is not decoded has its column from the start, and no writer.
    const problem = (shape.key === 'bytes' || shape.key === 'string') && layout.ruling?.problemOf('key')
    if (problem) throw new NeedsAttentionError(problem.message)
    if (!shape.pinned) return layout
    const { type } = shape.pinned
    const pinned = layout.widenedAhead(type, 'value')
    const conflict = pinned.plan(type, 'value').firstMismatch()
    if (!conflict) return pinned
    const isMendable = !pinned.widenedAhead(type, 'value', ON_REQUEST).plan(type, 'value').firstMismatch()
    if (isMendable && takesMisfit) return pinned
    throw new NeedsAttentionError(
      `the dataset's schema does not fit the table at ${conflict.path}: ${conflict.detail}`,
      {
        remedy: isMendable ? commandLine`widen` : undefined,
      },
    )
  }

  /** Whether any column comes from the events' values. */
  get hasFields(): boolean {
    return this.buffer.schema.fields.some(({ name }) => this.partOf(name) === 'value')
  }

  compile(writer: WriterSchema, part: EventPart): Compiled {
    const programs = part === 'value' ? this.programs.value : this.programs.key
    return programs.get(writer) ?? this.proposals[part].get(writer) ?? this.keep(writer, part)
  }

  /** The layout that takes every value of the type, or why none does. */
  fit(type: EventType, retyping: Retyping = this.shape.pinned ? KEEP_TYPES : WHEN_NEEDED): Layout | string {
    const writer = new WriterSchema(type, '')
    const retyped = this.retypedFor(writer, 'value', retyping)
    const compiled = retyped === this ? this.compileAnew(writer, 'value') : retyped
    if (compiled instanceof Layout) return compiled.fit(type, retyping)
    if (compiled instanceof NonRecoverableEventError) return compiled.message
    const mismatch = this.plan(type, 'value').firstMismatch()
    if (mismatch) return [mismatch.path, mismatch.detail].filter(Boolean).join(': ')
    return this.ruling?.causeFor(type, 'value')?.message ?? this
  }

  private keep(writer: WriterSchema, part: EventPart): Compiled {
    const compiled = this.compileAnew(writer, part)
    if (!(compiled instanceof Layout)) this.programs[part].set(writer, compiled)
    else {
      this.countProposal(compiled)
      this.proposals[part].set(writer, compiled)
    }
    return compiled
  }

  private countProposal({ buffer }: Layout): void {
    if (this.proposedColumns > MOST_PROPOSED_COLUMNS) this.forgetProposals()
    this.proposedColumns += buffer.tree.leaves.length
  }

  private forgetProposals(): void {
    this.proposals = byWriter()
    this.retypings = byWriter()
    this.proposedColumns = 0
  }

  /** From now on a writer's schema retypes nothing, here or in a wider layout. Its values land if they fit. */
  keepTypes(): void {
    this.retyping = KEEP_TYPES
    this.copy?.keepTypes()
    this.forgetProposals()
  }

  /**
   * For a writer whose event has not fitted: this layout itself, if going so far retypes no column.
   * @param withGuesses marks the columns that have held only nulls
   */
  retypedFor(
    writer: WriterSchema,
    part: EventPart,
    retyping: Retyping,
    withGuesses?: (schema: StructType) => StructType,
  ): Layout {
    const known = this.retypings[part].get(writer) ?? []
    if (known[retyping]) return known[retyping]
    known[retyping] = this
    try {
      const wider =
        writer === NOTHING ? this : this.widenedFor(writer.type, part, retyping, withGuesses?.(this.buffer.schema))
      if (retype(this.schema, wider.schema).retypes.length > 0) known[retyping] = wider
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
    }
    if (known[retyping] !== this) this.countProposal(known[retyping])
    this.retypings[part].set(writer, known)
    return known[retyping]
  }

  /**
   * This layout itself, if it has all the columns that the type needs. Throws `NonRecoverableEventError` if those are too
   * many, or might let a value slip past a field rule.
   */
  widenedFor(type: EventType, part: EventPart, retyping = this.retyping, schema = this.buffer.schema): Layout {
    const wider = this.widen(schema, type, part, retyping)
    if (wider === schema) return this
    // In a new table, the events' own fields come first.
    const known = schema.fields.length
    const fieldsFirst = part === 'value' && !this.hasFields
    const layout = new Layout(
      fieldsFirst ? structOf([...wider.fields.slice(known), ...schema.fields]) : wider,
      this.shape,
      this.retyping,
    )
    if (!this.ruling || !layout.ruling) return layout
    const widen = (schema: StructType) => this.widen(schema, type, part)
    const admitted = admitColumns(this.ruling, layout.ruling, part, layout.buffer.schema, widen)
    return admitted === layout.buffer.schema ? layout : new Layout(admitted, this.shape, this.retyping)
  }

  /** The same for a schema that no event has shown yet, and whose refusal is therefore for a person to hear. */
  widenedAhead(...widening: Parameters<Layout['widenedFor']>): Layout {
    try {
      return this.widenedFor(...widening)
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      throw new NeedsAttentionError([error.path, error.message].filter(Boolean).join(': '))
    }
  }

  private widen(schema: StructType, type: EventType, part: EventPart, retyping: Retyping = KEEP_TYPES): StructType {
    const { shape, reserved } = this
    const { added } = this.buffer.tree
    const pinned = part === 'value' ? shape.pinned?.type : undefined
    const widen = (schema: StructType) =>
      (pinned ?? type).widen(schema, { part, isPinned: !!pinned, retyping, reserved, json: shape.json })
    return part === 'key' ? widenKey(schema, added.key, widen) : widen(schema)
  }

  /** The same columns with a buffer of their own, for rows that are only tried. */
  get twin(): Layout {
    this.copy ??= new Layout(this.buffer.schema, this.shape, this.retyping)
    return this.copy
  }

  /** The layout that can number the rows of one event, which may be this one; or why there is none. */
  withRowNumbers(): Layout | NonRecoverableEventError {
    const { schema, tree } = this.buffer
    const wider = rowNumberFields(tree.added).reduce(withAddedField, schema)
    return wider === schema ? this : this.withSchema(() => wider)
  }

  /** After a row has failed with `LACKS_NANOS`: the layout with the siblings that it needs, or why there is none. */
  widenedForNanos(): Layout | NonRecoverableEventError {
    const { tree, columns } = this.buffer
    return this.withSchema(() => withNanos(tree, leavesLackingNanos(columns), this.reserved))
  }

  private withSchema(schema: () => StructType): Layout | NonRecoverableEventError {
    try {
      return new Layout(schema(), this.shape, this.retyping)
    } catch (error) {
      if (error instanceof NonRecoverableEventError) return error
      throw error
    }
  }

  /** Where fields may be ruled ones renamed. Each field of a pinned schema is one that a person has asked for. */
  private get watchedParts(): EventPart[] {
    return this.shape.pinned ? ['key'] : ['value', 'key']
  }

  /** The names that no field of a value may take. */
  private get reserved(): string[] {
    const { partitionBy, reservedNames = [] } = this.shape
    return [...Object.values(this.buffer.tree.added), ...partitionBy.map(({ name }) => name), ...reservedNames]
  }

  private compileAnew(writer: WriterSchema, part: EventPart): Compiled {
    try {
      const layout = writer === NOTHING ? this : this.widenedFor(writer.type, part)
      if (layout !== this) return layout
      const unfit = writer !== NOTHING && this.ruling?.causeFor(writer.type, part)
      // An event that can bring columns of its own is read first, where the engine would refuse it if need be.
      if (unfit && !(writer.type.forEvent && this.ruling?.refused.includes(part))) throw unfit
      const plan = writer === NOTHING ? this.plan(writer.type, part) : this.ruledPlan(writer.type, part)
      const isUnread = writer === NOTHING || (writer.type.isInferred && this.nodesOf(part).length === 0)
      const unfed = isUnread ? [] : this.unfedBy(plan, part)
      // A source that does not fit its column makes letters, which say so themselves.
      if (unfed.length > 0 && !plan.firstMismatch()) for (const { name } of unfed) this.sourceless.set(name, writer.id)
      return plan.compile(this.buffer.tree.leaves)
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      error.schemaId = writer.id
      return error
    }
  }

  /** Throws `NonRecoverableEventError` if the type may have a ruled field under another column's name. */
  private ruledPlan(type: EventType, part: EventPart): Plan {
    const { ruling, buffer } = this
    if (!ruling?.rules.hidesAny) return this.plan(type, part)
    const widen = (schema: StructType) => this.widen(schema, type, part)
    const watches = this.watchedParts.includes(part) ? watchesFor(ruling, part, buffer.schema, widen) : []
    const called = new Map<Field, readonly string[]>()
    const onFeed = (column: Field, names: readonly string[]) =>
      called.set(column, [...(called.get(column) ?? []), ...names])
    const plan = this.plan(type, part, { watches, onFeed })
    // A plan may be made only once it is asked something.
    plan.firstMismatch()
    const refusal = ruling.misnamed(called)
    if (refusal) throw refusal
    return plan
  }

  plan(type: EventType, part: EventPart, forRules?: Pick<PlanTarget, 'watches' | 'onFeed'>): Plan {
    // A key column that nothing fills is made null along with the fields.
    const unused = this.shape.key === 'none' ? this.nodesOf('key') : []
    return type.plan({
      part,
      nodes: this.nodesOf(part),
      unused,
      pinned: this.shape.pinned,
      json: this.shape.json,
      ...forRules,
    })
  }

  /** The partition columns whose source belongs in that part of an event, but gets no value from the plan. */
  unfedBy(plan: Plan, part: EventPart): PartitionSpec[] {
    const { tree } = this.buffer
    return this.shape.partitionBy.filter(({ source }) => {
      if (this.partOf(source.split('.')[0]) !== part || source === tree.added.key) return false
      const node = findSource(tree, source)
      return !node || !plan.fills(node.from)
    })
  }

  private nodesOf(part: EventPart) {
    return this.buffer.tree.fields.filter(({ field }) => this.partOf(field.name) === part)
  }

  private partOf(column: string): EventPart | null {
    const { added } = this.buffer.tree
    return column === added.key ? 'key' : isAdded(added, column) ? null : 'value'
  }
}

/** Formats know the key's column as `_key`, whatever the table calls it. */
function widenKey(schema: StructType, name: string, widen: (schema: StructType) => StructType): StructType {
  const at = schema.fields.findIndex((field) => field.name === name)
  const alone = structOf(at < 0 ? [] : [{ ...schema.fields[at], name: '_key' }])
  const wider = widen(alone)
  if (wider === alone) return schema
  const column = { ...wider.fields[0], name }
  return structOf(at < 0 ? [...schema.fields, column] : schema.fields.with(at, column))
}

function withAddedField(schema: StructType, added: Field): StructType {
  const merged = mergeSchemas(schema, structOf([added]))
  if (merged) return merged
  const { name, type } = schema.fields.find(({ name }) => name.toLowerCase() === added.name.toLowerCase()) as Field
  throw new NeedsAttentionError(
    `the table has a column ${name} of type ${describeType(type)}, where Sluice adds ${added.name} of type ${describeType(added.type)}`,
  )
}
