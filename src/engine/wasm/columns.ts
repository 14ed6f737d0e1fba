import { COLUMN_SIZE } from './codes'
import { Column } from './column'
import { Arena, allocate, free, report } from './memory'
import { absorb, isCrowded, judgeDictionary } from './strings'

/** The columns of one schema, which lie right after these fields. */
@unmanaged
export class Columns {
  size: usize
  rows: usize
  /** How many rows every column has room for. */
  reservedRows: usize
  // The columns that Sluice adds. The last four may be missing.
  topic: Column
  partition: Column
  offset: Column
  epoch: Column
  timestamp: Column
  schemaId: Column
  tombstone: Column
  key: Column | null
  headerNames: Column | null
  rowIndex: Column
  rowCount: Column
  checksKey: bool
  keepsHeaders: bool

  /** Programs and constants. They go with the rows, so that any number of schemas can pass through. */
  @inline
  get constants(): Arena {
    return changetype<Arena>(changetype<usize>(this) + 64)
  }

  @inline
  get first(): usize {
    return changetype<usize>(this) + 64 + offsetof<Arena>()
  }

  at(index: usize): Column {
    return changetype<Column>(this.first + index * COLUMN_SIZE)
  }

  reserveRows(rows: usize): void {
    this.reservedRows = rows + (rows >> 1)
    for (let index: usize = 0; index < this.size; index++) this.at(index).reserveRows(this.reservedRows)
  }

  rewind(): void {
    for (let index: usize = 0; index < this.size; index++) this.at(index).rewind(this.rows)
  }
}

function bytesFor(size: usize): usize {
  return 64 + offsetof<Arena>() + size * COLUMN_SIZE
}

/** Each column must then be defined. */
export function newColumns(size: usize): Columns {
  const columns = changetype<Columns>(allocate(bytesFor(size)))
  memory.fill(changetype<usize>(columns), 0, bytesFor(size))
  columns.size = size
  return columns
}

export function freeColumns(columns: Columns): void {
  for (let index: usize = 0; index < columns.size; index++) columns.at(index).free()
  columns.constants.free()
  free(changetype<usize>(columns), bytesFor(columns.size))
}

export function columnAt(columns: Columns, index: usize): Column {
  return columns.at(index)
}

export function placeConstant(columns: Columns, length: usize): usize {
  return columns.constants.take((length + 7) & ~7, 1024)
}

export function absorbColumns(columns: Columns): void {
  for (let index: usize = 0; index < columns.size; index++) {
    const column = columns.at(index)
    if (column.noted.length) absorb(column)
  }
}

export function clearColumns(columns: Columns): void {
  for (let index: usize = 0; index < columns.size; index++) {
    judgeDictionary(columns.at(index))
    columns.at(index).clear(columns.rows)
  }
  columns.constants.free()
  columns.rows = 0
}

/** Reports the rows' weight, and the memory that the columns hold. Returns whether a column is crowded. */
export function measureColumns(columns: Columns): bool {
  let weight = f64(columns.constants.size)
  let capacity = f64(columns.constants.size + bytesFor(columns.size))
  let isAnyCrowded = false
  for (let index: usize = 0; index < columns.size; index++) {
    const column = columns.at(index)
    weight += f64(column.weight(columns.rows))
    capacity += f64(column.capacity)
    if (isCrowded(column)) isAnyCrowded = true
  }
  report(0, weight)
  report(1, capacity)
  return isAnyCrowded
}

/** Hands a column's rows and memory to an empty column of the same leaf in a wider schema. */
export function moveColumn(to: Column, from: Column): void {
  to.free()
  from.sibling = to.sibling
  from.keyColumns = to.keyColumns
  memory.copy(changetype<usize>(to), changetype<usize>(from), COLUMN_SIZE)
  memory.fill(changetype<usize>(from), 0, COLUMN_SIZE)
}

/** After columns have been filled otherwise than row by row. */
export function setRows(columns: Columns, rows: usize): void {
  columns.rows = rows
  columns.reservedRows = 0
}
