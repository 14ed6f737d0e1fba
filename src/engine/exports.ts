type Address = number
/** 0 or 1. */
type Flag = number

/** What wasm/index.ts exports; each is explained where it is defined. An address of 2 GiB or more comes out negative. */
export interface Exports {
  memory: { buffer: ArrayBuffer }
  resultsAddress(): Address
  heldBytes(): number
  allocate(size: number): Address
  free(block: Address, size: number): void
  restartStage(length: number): Address
  make(length: number): Address
  freeMade(): void

  newColumns(size: number): Address
  freeColumns(columns: Address): void
  clearColumns(columns: Address): void
  absorbColumns(columns: Address): void
  measureColumns(columns: Address): Flag
  placeConstant(columns: Address, length: number): Address
  setRows(columns: Address, rows: number): void
  columnAt(columns: Address, index: number): Address
  defineColumn(column: Address, def: number, rep: number, width: number, isReal: Flag): void
  defineAdded(columns: Address, ...added: Address[]): void
  defineRowNumbers(columns: Address, index: Address, count: Address): void
  defineKey(columns: Address, key: Address, isText: Flag): void
  defineHeaders(columns: Address, names: Address, keepsHeaders: Flag): void
  defineNanos(column: Address, sibling: Address, keyColumns: number): void
  describeColumn(column: Address): Flag
  moveColumn(to: Address, from: Address): void
  addNulls(column: Address, rows: number, structDef: number, structRep: number, sibling: Address): void

  openWindow(first: number, count: number, from: number, length: number): Address
  setSource(columns: Address, topic: Address, partition: number, epoch: number, headerLengths: number): void
  setWriter(schemaId: Address, program: Address, rowWeight: number): void
  setKey(program: Address, start: Address, length: number): void
  setChecks(checks: Address, demands: Address): void
  numberNextRow(columns: Address, index: number, count: number): void
  forgetWriters(): void
  addRows(first: number, to: number, at: Address, size: number, likeness: number, bytes: number, weight: number): number
  allowance(): number
  setAllowance(bytes: number): void
  addMade(column: Address, start: Address, length: number): void
  reportLackingNanos(): void
  reportIsoTime(start: Address, length: number): Flag
  findEnds(program: Address, start: Address, length: number, ends: Address, count: number, isStrict: Flag): Flag

  beginHashing(key: Address): void
  hashColumn(column: Address): void
  endHashing(): void
  blankColumn(column: Address, rows: number): number
  ruleEntries(keys: Address, names: Address, emptyDef: number): void
  describeNoted(column: Address): number

  addStoredLevels(column: Address, firstRow: number, rows: number, reps: Address, entries: number): void
  addStoredValues(column: Address, count: number): Address
  indexStoredStrings(list: Address, length: number, entries: number, isText: Flag): number
  addStoredStrings(
    column: Address,
    list: Address,
    picks: Address,
    count: number,
    room: number,
    isDictionary: Flag,
  ): Flag

  sortRows(columns: Address, order: Address): void
  takePart(source: Address, rows: number): Address
  saveRows(columns: Address, rows: number): void
  restoreRows(columns: Address, rows: number): void
  beginChunk(column: Address, rows: number): number
  nextPage(): number
  compressLongs(count: number): void
}
