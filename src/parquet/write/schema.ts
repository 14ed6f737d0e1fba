import type { SchemaElement } from 'hyparquet'
import { widthOf } from '../../engine/column.ts'
import {
  type ColumnType,
  decimalOf,
  type Field,
  isStorable,
  type ScalarType,
  type StructType,
} from '../../engine/types.ts'

type Physical = Omit<SchemaElement, 'name'> & Required<Pick<SchemaElement, 'type'>>

const micros = (isAdjustedToUTC: boolean) => ({ type: 'TIMESTAMP', isAdjustedToUTC, unit: 'MICROS' }) as const

const PHYSICAL: Record<string, Physical> = {
  boolean: { type: 'BOOLEAN' },
  byte: { type: 'INT32', converted_type: 'INT_8' },
  short: { type: 'INT32', converted_type: 'INT_16' },
  integer: { type: 'INT32' },
  long: { type: 'INT64' },
  float: { type: 'FLOAT' },
  double: { type: 'DOUBLE' },
  string: { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } },
  binary: { type: 'BYTE_ARRAY' },
  date: { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } },
  timestamp: { type: 'INT64', converted_type: 'TIMESTAMP_MICROS', logical_type: micros(true) },
  timestamp_ntz: { type: 'INT64', logical_type: micros(false) },
}

const DECIMAL_STORAGE: Record<number, Physical> = {
  4: { type: 'INT32' },
  8: { type: 'INT64' },
  16: { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 16 },
}

export function physicalOf(type: ScalarType): Physical {
  const decimal = decimalOf(type)
  if (!decimal) return PHYSICAL[type]
  return {
    ...DECIMAL_STORAGE[widthOf(type)],
    ...decimal,
    converted_type: 'DECIMAL',
    logical_type: { type: 'DECIMAL', ...decimal },
  }
}

export function parquetSchema({ fields }: StructType): SchemaElement[] {
  return group({ name: 'schema' }, fields)
}

function group(self: SchemaElement, fields: Field[]): SchemaElement[] {
  const stored = fields.filter(({ type }) => isStorable(type))
  return [{ ...self, num_children: stored.length }, ...stored.flatMap(({ name, id, type }) => elements(name, id, type))]
}

function elements(
  name: string,
  id: number | undefined,
  type: ColumnType,
  repetition: 'OPTIONAL' | 'REQUIRED' = 'OPTIONAL',
): SchemaElement[] {
  const self = { name, field_id: id, repetition_type: repetition }
  if (typeof type === 'string') return [{ ...self, ...physicalOf(type) }]
  switch (type.type) {
    case 'struct':
      return group(self, type.fields)
    case 'array':
      return [
        { ...self, num_children: 1, converted_type: 'LIST', logical_type: { type: 'LIST' } },
        { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
        ...elements('element', type.elementId, type.elementType),
      ]
    case 'map':
      return [
        { ...self, num_children: 1, converted_type: 'MAP', logical_type: { type: 'MAP' } },
        { name: 'key_value', repetition_type: 'REPEATED', num_children: 2 },
        ...elements('key', type.keyId, type.keyType, 'REQUIRED'),
        ...elements('value', type.valueId, type.valueType),
      ]
  }
}
