import { parse } from 'lossless-json'
import { forEachLimited } from '../../core/concurrency.ts'
import { messageOf, SluiceError } from '../../core/errors.ts'
import { indexOf } from '../../core/search.ts'
import { AVRO_JSON, meaningOf } from '../../engine/meanings.ts'
import type { ExactJson } from '../../formats/format.ts'

import { unionOf } from '../../table/deleted-rows.ts'
import type { Table } from '../../table/table.ts'
import { type FileGroup, StoredRows } from '../../tasks/rows/stored-rows.ts'
import { type Place, placesOf, valuesAt } from './field-paths.ts'
import { KeyTexts } from './keys.ts'
import type { Search } from './search.ts'
import { forEachValue, literalOf, type Wanted } from './wanted.ts'

const FILES_AT_ONCE = 4

type Probe = { wanted: Wanted; place: Place }

/** A row that does not match, and whose key has one of the values. */
interface Namesake {
  position: number
  /** The path of that key, or of its field. */
  path: string
  /** The conditions that its key meets, and those that its fields do. */
  byKey: number[]
  byFields: number[]
}

/** What is known of a file. Positions are ascending, and those of deleted rows count too. */
interface Finding {
  matching: Uint32Array
  namesakes: Namesake[]
  /** The rows of the search's keys, when it had so many. */
  keyed: { positions: Uint32Array; keys: number }
}

/** Finds the rows of one table. A file is read once for the conditions, and again only if there are new keys. */
export class RowSearch {
  /** Why a live file cannot be searched or copied, by path. */
  readonly unreadable = new Map<string, string>()
  rows!: StoredRows
  keyTexts: KeyTexts | undefined
  private probes: Probe[] = []
  private keyProbes: Probe[] = []
  private schema: Table['schema'] | undefined
  private readonly findings = new Map<string, Finding>()

  constructor(
    readonly table: Table,
    readonly search: Search,
    readonly isCurrent: boolean,
  ) {}

  /** Brings the table up to date, and searches its new files. The keys of the rows that match join the search's. */
  async match(): Promise<void> {
    await this.table.refresh()
    if (this.table.schema !== this.schema) this.prepare()
    const isNew = (path: string) => !this.findings.has(path)
    await this.readFiles(isNew, async (path, groups) => {
      const positions: number[] = []
      const byPartition = this.search.metByPartition(this.table.files.get(path)?.partitionValues ?? {})
      const namesakes: Namesake[] = []
      for (const group of groups) {
        const met = await conditionsMet(group, this.probes)
        for (let row = 0; byPartition.length > 0 && row < group.rows; row++) meet(met, row, byPartition)
        const rows = Uint32Array.from(
          [...met.keys()].filter((row) => this.search.accepts(met.get(row) as Set<number>)),
        ).sort()
        for (const row of rows) positions.push(group.firstRow + row)
        for (const each of await this.namesakesIn(group, met)) namesakes.push(each)
        const keys = rows.length > 0 ? await this.keyTexts?.ofRows(group, rows) : undefined
        for (const key of keys ?? []) if (key) this.search.keys.add(key)
      }
      const keyed = { positions: new Uint32Array(), keys: 0 }
      this.findings.set(path, { matching: Uint32Array.from(positions), namesakes, keyed })
    })
  }

  /** The positions that are to go, by the path of their file, as of the last `match`. */
  async hits(): Promise<Map<string, Uint32Array>> {
    const { findings, keyTexts } = this
    const { size } = this.search.keys
    const isBehind = (path: string) => (findings.get(path)?.keyed.keys ?? size) < size
    await this.readFiles(isBehind, async (path, groups) => {
      const positions: number[] = []
      for (const group of groups)
        for (const row of await (keyTexts as KeyTexts).rowsIn(group)) positions.push(group.firstRow + row)
      const finding = findings.get(path) as Finding
      finding.keyed = { positions: Uint32Array.from(positions), keys: size }
    })
    const hits = new Map<string, Uint32Array>()
    for (const [path, { matching, keyed }] of this.live())
      if (matching.length + keyed.positions.length > 0) hits.set(path, unionOf([matching, keyed.positions]))
    return hits
  }

  /** For each row that would match if its key stood for the field, and that stays: the key's path. */
  get namesakes(): string[] {
    const { coincidences, least } = this.search
    return this.live().flatMap(([, { namesakes, keyed }]) =>
      namesakes.flatMap(({ position, path, byKey, byFields }) => {
        const met = new Set([...byKey.filter((number) => !coincidences.has(number)), ...byFields])
        return met.size >= least && indexOf(keyed.positions, position) < 0 ? path : []
      }),
    )
  }

  /** Whether a file could not be read because it has been replaced, so that `match` has more to do. */
  async hasLostFiles(): Promise<boolean> {
    const { table, unreadable } = this
    if (unreadable.size > 0) await table.refresh()
    const lost = [...unreadable.keys()].filter((path) => !table.files.has(path))
    for (const path of lost) unreadable.delete(path)
    return lost.length > 0
  }

  /** Notes what is wrong with a file. A `SluiceError` is the store's. */
  giveUp(path: string, error: unknown): void {
    if (error instanceof SluiceError || this.search.signal?.aborted) throw error
    this.unreadable.set(path, messageOf(error))
  }

  /** @param met by the rows' fields */
  private async namesakesIn(group: FileGroup, met: Map<number, Set<number>>): Promise<Namesake[]> {
    const { conditions, coincidences, least } = this.search
    const found = new Map<number, Namesake>()
    for (const probe of this.keyProbes) {
      const inKey = await conditionsMet(group, [probe])
      const filled = new Set<number>()
      for (const { wanted, place } of inKey.size > 0 ? this.probes : [])
        if (wanted === probe.wanted && !place.isCatchAll)
          forEachValue((await group.values([place.node.from]))[0], (_, row) => inKey.has(row) && filled.add(row))
      for (const [row, numbers] of inKey) {
        const byFields = [...(met.get(row) ?? [])]
        for (const number of filled.has(row) ? numbers : [])
          if (!byFields.includes(number) && literalOf(conditions[number].value)) coincidences.add(number)
        const byKey = [...numbers, ...(found.get(row)?.byKey ?? [])]
        const [path] = probe.place.spellings
        if (byFields.length < least) found.set(row, { position: group.firstRow + row, path, byKey, byFields })
      }
    }
    return [...found.values()]
  }

  private live(): [string, Finding][] {
    return [...this.findings].filter(([path]) => this.table.files.has(path) && !this.unreadable.has(path))
  }

  private prepare(): void {
    const { table, search, isCurrent } = this
    const { current } = search.dataset.config
    this.schema = table.schema
    this.rows = new StoredRows(table)
    const { tree } = this.rows
    this.probes = search.placesIn(tree, isCurrent)
    this.keyTexts =
      current && new KeyTexts(search, current, { ...tree, added: search.added }, isCurrent ? 'current' : 'log')
    // A key's text depends on its columns.
    if (current) this.findings.clear()
    this.keyProbes = search.wanted.flatMap((wanted) =>
      search
        .keyPathsOf(wanted)
        .flatMap((path) => placesOf(tree, path, search.added))
        .flatMap((place) => (typeof place.node.type === 'string' && !place.isCatchAll ? { wanted, place } : [])),
    )
  }

  private readFiles(isDue: (path: string) => boolean, read: (path: string, groups: FileGroup[]) => Promise<void>) {
    const due = [...this.table.files].filter(([path]) => isDue(path) && !this.unreadable.has(path))
    return forEachLimited(due, FILES_AT_ONCE, async ([path, { size }]) => {
      this.search.signal?.throwIfAborted()
      await this.rows
        .groupsOf({ path, size })
        .then((groups) => read(path, groups))
        .catch((error) => this.giveUp(path, error))
    })
  }
}

const meet = (met: Map<number, Set<number>>, row: number, numbers: number[]) =>
  met.set(row, new Set([...(met.get(row) ?? []), ...numbers]))

/** By row, for the rows that meet any. */
async function conditionsMet(group: FileGroup, probes: Probe[]): Promise<Map<number, Set<number>>> {
  const met = new Map<number, Set<number>>()
  for (const { wanted, place } of probes) {
    const { node, entry, inside } = place
    const [values, keys] = await group.values(entry ? [node.from, entry.leaf] : [node.from])
    const key = Buffer.from(entry?.key ?? '')
    const isTagged = meaningOf(node.field) === AVRO_JSON
    function inText(at: number, path: string): number[] {
      const found = valuesAt(parseLoosely(String(values.bytesAt(at))), path, isTagged)
      wanted.isSeen ||= found.some((value) => value !== null)
      return found.flatMap((value) => wanted.inJson(value) ?? [])
    }
    forEachValue(values, (at, row) => {
      const numbers = inside === undefined ? wanted.inColumn(values, at) : inText(at, inside)
      if (!numbers?.length || (entry && !keys.bytesAt(at)?.equals(key))) return
      meet(met, row, numbers)
    })
  }
  return met
}

/** Another engine may have put any text there. */
function parseLoosely(text: string): ExactJson {
  try {
    return parse(text, null, { onDuplicateKey: ({ oldValue, newValue }) => [oldValue, newValue] }) as ExactJson
  } catch {
    return text
  }
}
