import { NeedsAttentionError, NonRecoverableEventError } from '../../core/errors.ts'
import { ADDED_NAMES, AddedColumns, addedFields, type KeyFormat } from '../../engine/added-columns.ts'
import { mergeSchemas } from '../../engine/merge.ts'
import type { PartitionSpec } from '../../engine/partition-parts.ts'
import type { Partitioner } from '../../engine/partitioner.ts'
import { partitionerFor } from '../../engine/partitioning.ts'
import { RowBuffer } from '../../engine/row-buffer.ts'
import { describeType, type Field, type StructType, structOf } from '../../engine/types.ts'
import { Fitter, tooManyColumns } from './fit.ts'
import { LIMITS } from './limits.ts'
import { Program } from './link.ts'
import { firstMismatch, type Step, sequence } from './plan.ts'
import { absent, Resolver } from './resolve.ts'
import type { AvroType } from './schema.ts'
import { NOTHING, type WriterSchema } from './writer-schema.ts'

/** How a dataset's events become rows. */
export interface RowShape {
  /** Without one, the columns follow the writers. */
  pinned?: { type: AvroType; ignoreUnknownFields: boolean }
  key: KeyFormat
  headers: boolean
  partitionBy: readonly PartitionSpec[]
}

export type EventPart = 'value' | 'key'

/** A program; or the wider layout that the schema needs; or why no event of that schema can land. */
type Compiled = Program | Layout | NonRecoverableEventError

const MOST_PROPOSED_COLUMNS = 2 * LIMITS.columns

/** Held weakly, so that the cache of schemas bounds them. */
const byWriter = () => ({ value: new WeakMap<WriterSchema, Compiled>(), key: new WeakMap<WriterSchema, Compiled>() })

/** The columns of one version of a table's schema, partition columns aside, and the programs that fill them. */
export class Layout {
  readonly buffer: RowBuffer
  readonly added: AddedColumns
  readonly partitioner: Partitioner
  private readonly programs = byWriter()
  /** Wider layouts that wait for a good event. Each is as large as the table, however small its writer's schema. */
  private proposals = byWriter()
  private proposedColumns = 0

  private constructor(
    readonly schema: StructType,
    private readonly shape: RowShape,
  ) {
    this.buffer = new RowBuffer(schema)
    if (this.buffer.columns.length > LIMITS.columns) throw tooManyColumns()
    this.added = new AddedColumns(this.buffer, shape)
    this.partitioner = partitionerFor(shape.partitionBy, this.buffer)
  }

  /** For a table with this schema, or for a new one. Throws `NeedsAttentionError` if the two cannot go together. */
  static open(tableSchema: StructType | null, shape: RowShape): Layout {
    const stored =
      tableSchema?.fields.filter((field) => !shape.partitionBy.some(({ name }) => name === field.name)) ?? []
    const schema = addedFields(shape).reduce(withAddedField, structOf(stored))
    const layout = new Layout(schema, shape)
    if (!shape.pinned) return layout
    const { type } = shape.pinned
    const pinned = layout.widenedFor(type, 'value')
    const conflict = firstMismatch(pinned.plan(type, 'value'))
    if (conflict)
      throw new NeedsAttentionError(
        `the dataset's schema does not fit the table at ${conflict.path}: ${conflict.detail}`,
      )
    return pinned
  }

  /** Whether any column comes from the events' values. */
  get hasFields(): boolean {
    return this.schema.fields.some(({ name }) => !ADDED_NAMES.includes(name))
  }

  compile(writer: WriterSchema, part: EventPart): Compiled {
    const programs = part === 'value' ? this.programs.value : this.programs.key
    return programs.get(writer) ?? this.proposals[part].get(writer) ?? this.keep(writer, part)
  }

  private keep(writer: WriterSchema, part: EventPart): Compiled {
    const compiled = this.compileAnew(writer, part)
    if (!(compiled instanceof Layout)) this.programs[part].set(writer, compiled)
    else {
      if (this.proposedColumns > MOST_PROPOSED_COLUMNS) {
        this.proposals = byWriter()
        this.proposedColumns = 0
      }
      this.proposals[part].set(writer, compiled)
      this.proposedColumns += compiled.buffer.columns.length
    }
    return compiled
  }

  /** This layout itself, if it has all the columns that the type needs. */
  widenedFor(type: AvroType, part: EventPart): Layout {
    const { schema, shape } = this
    const reserved = [...ADDED_NAMES, ...shape.partitionBy.map(({ name }) => name)]
    const wider =
      part === 'key'
        ? new Fitter(false).column('_key', type, schema)
        : new Fitter(shape.pinned !== undefined).value(shape.pinned?.type ?? type, schema, reserved)
    if (wider === schema) return this
    // In a new table, the events' own fields come first.
    const known = schema.fields.length
    const fieldsFirst = part === 'value' && !this.hasFields
    return new Layout(fieldsFirst ? structOf([...wider.fields.slice(known), ...schema.fields]) : wider, shape)
  }

  private compileAnew(writer: WriterSchema, part: EventPart): Compiled {
    try {
      if (writer === NOTHING)
        return new Program(sequence([...absent(this.nodesOf(part)), ...this.unusedKey()]), this.buffer)
      const layout = this.widenedFor(writer.type, part)
      return layout === this ? new Program(this.plan(writer.type, part), this.buffer) : layout
    } catch (error) {
      if (!(error instanceof NonRecoverableEventError)) throw error
      error.schemaId = writer.id
      return error
    }
  }

  plan(writer: AvroType, part: EventPart): Step {
    const nodes = this.nodesOf(part)
    if (part === 'key') return new Resolver(false).value(writer, writer, nodes[0], '_key')
    const { type = writer, ignoreUnknownFields = false } = this.shape.pinned ?? {}
    return sequence([new Resolver(ignoreUnknownFields).row(writer, type, nodes), ...this.unusedKey()])
  }

  /** A key column that nothing fills is made null along with the fields. */
  private unusedKey(): Step[] {
    return this.shape.key === 'none' ? absent(this.nodesOf('key')) : []
  }

  private nodesOf(part: EventPart) {
    const partOf = (name: string) => (name === '_key' ? 'key' : ADDED_NAMES.includes(name) ? null : 'value')
    return this.buffer.tree.fields.filter(({ field }) => partOf(field.name) === part)
  }
}

function withAddedField(schema: StructType, added: Field): StructType {
  const merged = mergeSchemas(schema, structOf([added]))
  if (merged) return merged
  const { name, type } = schema.fields.find(({ name }) => name.toLowerCase() === added.name) as Field
  throw new NeedsAttentionError(
    `the table has a column ${name} of type ${describeType(type)}, where Sluice adds ${added.name} of type ${describeType(added.type)}`,
  )
}
