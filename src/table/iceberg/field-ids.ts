import { jsonOf } from '../../core/json.ts'
import { type ColumnType, type StructType, structOf } from '../../engine/types.ts'
import { isPromotion } from '../../engine/widening.ts'
import {
  currentSchema,
  lastSequence,
  sameFieldIds,
  sameTable,
  type TableMetadata,
  type TableUpdate,
} from './metadata.ts'
import { CREATED_AT, RESERVED_IDS } from './properties.ts'
import { type Column, columnsOf, fromIceberg, toIceberg } from './schema.ts'

// Readers find a file's columns by their ids, so a new column needs its id before its first file is written. Yet the
// table must not show the column before the commit that brings its rows, nor a new type before a rewrite's last commit.
//
// So ids are *reserved*: a schema that has them is added to the table, but not made the current one, and a property lists
// them. Rivals that meet the same new column find its id there. The commit that makes a column current takes its id off
// the list, so that a column which is dropped and added again gets a new one, and not the old values.
//
// A table that Sluice has created, and has yet to commit to, is a *draft*: all of its ids are merely reserved.

export const isDraft = (metadata: TableMetadata) =>
  CREATED_AT in (metadata.properties ?? {}) && lastSequence(metadata) === 0

const keyOf = (parentId: number, name: string) => `${parentId}.${name}`

/** A column keeps its id as long as readers can take its old files. */
const keepsId = (old: ColumnType, type: ColumnType) =>
  typeof old === 'string' && typeof type === 'string'
    ? old === type || isPromotion(old, type)
    : typeof old !== 'string' && typeof type !== 'string' && old.type === type.type

/** The ids that a version of a table has for columns, by their places and types. */
export class FieldIds {
  private readonly known = new Map<string, Column[]>()
  private readonly reserved: Set<number>

  /** Without metadata, for a table that does not exist. */
  constructor(private readonly metadata?: TableMetadata) {
    const current = metadata ? [...columnsOf(fromIceberg(currentSchema(metadata)))] : []
    const listed = jsonOf(metadata?.properties?.[RESERVED_IDS] ?? '[]') as number[]
    const others =
      listed.length > 0 ? (metadata?.schemas ?? []).flatMap((schema) => [...columnsOf(fromIceberg(schema))]) : []
    this.reserved = new Set(metadata && isDraft(metadata) ? [...listed, ...current.map(({ id }) => id)] : listed)
    for (const column of [...current, ...others.filter(({ id }) => this.reserved.has(id))]) {
      const key = keyOf(column.parentId, column.path.at(-1) as string)
      this.known.set(key, [...(this.known.get(key) ?? []), column])
    }
  }

  /** The schema with an id for every column, whatever ids it had. `fresh` are those that the table has yet to give out. */
  assign(schema: StructType): { schema: StructType; fresh: number[] } {
    const fresh: number[] = []
    const last = this.metadata?.['last-column-id'] ?? 0
    const place = (parentId: number, name: string, type: ColumnType): [number, ColumnType] => {
      const known = this.known.get(keyOf(parentId, name))?.find((column) => keepsId(column.type, type))
      const id = known?.id ?? last + fresh.push(last + fresh.length + 1)
      return [id, within(id, type)]
    }
    const within = (id: number, type: ColumnType): ColumnType => {
      if (typeof type === 'string') return type
      if (type.type === 'array') {
        const [elementId, elementType] = place(id, 'element', type.elementType)
        return { ...type, elementId, elementType }
      }
      if (type.type === 'map') {
        const [[keyId, keyType], [valueId, valueType]] = [
          place(id, 'key', type.keyType),
          place(id, 'value', type.valueType),
        ]
        return { ...type, keyId, keyType, valueId, valueType }
      }
      return structOf(
        type.fields.map((field) => {
          const [fieldId, fieldType] = place(id, field.name, field.type)
          return { ...field, id: fieldId, type: fieldType }
        }),
      )
    }
    return { schema: within(0, schema) as StructType, fresh }
  }

  /** Whether `assign` would give these columns the ids that they have. */
  holds(columns: StructType): boolean {
    const { schema, fresh } = this.assign(columns)
    const idsOf = (struct: StructType) => Array.from(columnsOf(struct), ({ id }) => id).join()
    return fresh.length === 0 && idsOf(schema) === idsOf(columns)
  }

  /** The commit that reserves what `assign` gave. */
  reserving({ schema, fresh }: ReturnType<FieldIds['assign']>): TableUpdate {
    const metadata = this.metadata as TableMetadata
    const reserved = JSON.stringify([...this.reserved, ...fresh])
    return {
      requirements: [sameTable(metadata), sameFieldIds(metadata)],
      updates: [
        addSchema(metadata, schema, fresh),
        { action: 'set-properties', updates: { [RESERVED_IDS]: reserved } },
      ],
    }
  }

  /** The property once this schema is the current one. */
  reservedBeside(schema: StructType): string {
    const taken = new Set(Array.from(columnsOf(schema), ({ id }) => id))
    return JSON.stringify([...this.reserved].filter((id) => !taken.has(id)))
  }
}

/** The catalog numbers schemas in the same way. */
export const nextSchemaId = ({ schemas }: TableMetadata) =>
  schemas.reduce((next, each) => Math.max(next, each['schema-id'] + 1), 0)

export const addSchema = (metadata: TableMetadata, schema: StructType, fresh: number[]) => ({
  action: 'add-schema',
  schema: { ...toIceberg(schema), 'schema-id': nextSchemaId(metadata) },
  'last-column-id': metadata['last-column-id'] + fresh.length,
})
