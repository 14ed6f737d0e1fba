import { suggest } from '../../config/problems.ts'
import { ConfigError } from '../../core/errors.ts'
import type { AddedNames } from '../../engine/added-columns.ts'
import type { PartitionValues } from '../../engine/partitioner.ts'
import type { ColumnTree } from '../../engine/tree.ts'
import { describeType } from '../../engine/types.ts'
import { FieldRules } from '../../formats/rules/field-rules.ts'
import type { Dataset } from '../../lake/lake.ts'
import type { Condition } from './conditions.ts'
import { type Place, pathsIn, placesOf } from './field-paths.ts'
import { literalOf, Wanted } from './wanted.ts'

const IMAGES = ['before', 'after']
const IMAGE = /^(before|after)\./

export interface SearchOptions {
  conditions: Condition[]
  matchAll: boolean
  signal?: AbortSignal
}

/** What an erase looks for in one dataset, and what it has learnt on the way. */
export class Search {
  readonly conditions: Condition[]
  readonly signal: AbortSignal | undefined
  readonly rules: FieldRules | undefined
  readonly wanted: Wanted[]
  /** The keys of the rows and letters that match, if the dataset has a current table. All of their events go. */
  readonly keys = new Set<string>()
  /** The numbers of the conditions that something has met. */
  readonly met = new Set<number>()
  /** The conditions whose number is also the key of a row with another value in their field, as order 7 is to customer 7. */
  readonly coincidences = new Set<number>()
  /** The columns of all tables that were searched, by field. */
  readonly places = new Map<string, Place[]>()
  readonly knownPaths = new Set<string>()
  /** How many conditions a row must meet. */
  readonly least: number

  constructor(
    readonly dataset: Dataset,
    readonly added: AddedNames,
    { conditions, matchAll, signal }: SearchOptions,
  ) {
    this.conditions = conditions
    this.signal = signal
    this.least = matchAll ? conditions.length : 1
    this.rules = FieldRules.of(dataset.config)
    const fields = new Set(conditions.map(({ field }) => field))
    this.wanted = Array.from(fields, (field) => new Wanted(field, new Set([field]), this.rules))
    for (const [number, { field, value }] of conditions.entries())
      this.wanted.find((each) => each.field === field)?.add(value, number)
    if (dataset.config.current?.changes === 'debezium') this.expectEnvelopes()
  }

  /** Whether a row or a letter that meets these conditions is to go. */
  accepts(met: ReadonlySet<number>): boolean {
    if (met.size < this.least) return false
    for (const number of met) this.met.add(number)
    return true
  }

  /** Where a table has the fields. Letters are then searched under those columns' other names too. */
  placesIn(tree: ColumnTree, isCurrent: boolean): { wanted: Wanted; place: Place }[] {
    if (!isCurrent && IMAGES.every((image) => tree.fields.some(({ field }) => field.name === image)))
      this.expectEnvelopes()
    for (const path of pathsIn(tree.fields)) this.knownPaths.add(path)
    return this.wanted.flatMap((wanted) => {
      const inRow = isCurrent && this.dataset.config.current?.changes === 'debezium'
      const paths = [...wanted.paths].map((path) => (inRow ? path.replace(IMAGE, '') : path))
      const found = paths.flatMap((path) => placesOf(tree, path, this.added))
      const places = [
        ...new Map(found.map((each) => [`${each.node.from} ${each.entry?.key ?? each.inside}`, each])).values(),
      ]
      for (const { node, spellings } of places) {
        const type = describeType(node.type)
        if (typeof node.type !== 'string') throw notSingle(wanted.field, pathsIn([node]))
        if (/^(date|timestamp)/.test(type))
          throw new ConfigError(`--where: ${wanted.field} is a ${type}, and only text, bytes and numbers are matched`)
        if (!isCurrent) for (const path of spellings) wanted.paths.add(path)
      }
      this.places.set(wanted.field, [...(this.places.get(wanted.field) ?? []), ...places])
      return places.map((place) => ({ wanted, place }))
    })
  }

  /** Where an event's key may stand for a field. */
  keyPathsOf({ field }: Wanted): string[] {
    const { key } = this.added
    return [key, `${key}.${field.split('.').at(-1)}`]
  }

  /** The conditions that all rows of a file meet, by the values of its partition. */
  metByPartition(values: PartitionValues): number[] {
    return this.wanted.flatMap((wanted) => {
      if (!Object.hasOwn(values, wanted.field)) return []
      wanted.isSeen = true
      return wanted.inJson(values[wanted.field]) ?? []
    })
  }

  /** A change has its row twice, and the row's key once more. The current table has the row's fields at its top. */
  private expectEnvelopes(): void {
    for (const { field, paths } of this.wanted) {
      if (field.startsWith(`${this.added.key}.`) || field === this.added.key) continue
      const inRow = field.replace(IMAGE, '')
      for (const top of [...IMAGES, this.added.key]) paths.add(`${top}.${inRow}`)
    }
  }
}

const notSingle = (field: string, [inner]: string[]) =>
  new ConfigError(
    `--where: ${field} holds several values; name one of them, as in ${field}.${inner.split('.').slice(1).join('.') || 'NAME'}`,
  )

/** Throws if a condition can match nothing, which must not pass for a person without rows. Call it after a first search. */
export function checkConditions(searches: Search[]): void {
  for (const [number, { field, value }] of searches[0].conditions.entries()) {
    const places = searches.flatMap((search) => search.places.get(field) ?? []).filter((place) => !place.isCatchAll)
    const isSeen = searches.some(({ wanted }) => wanted.some((each) => each.field === field && each.isSeen))
    if (places.length === 0 && !isSeen) throw unknownField(field, searches)
    const holdNumbers =
      places.length > 0 && places.every(({ node }) => node.type !== 'string' && node.type !== 'binary')
    if (holdNumbers && literalOf(value) === undefined && !searches.some(({ met }) => met.has(number)))
      throw new ConfigError(
        `--where: the value of condition ${number + 1} does not fit ${field}, which is of type ${places[0].node.type}; ` +
          'write a number in plain digits',
      )
  }
}

function unknownField(field: string, searches: Search[]): ConfigError {
  const [{ dataset, rules }] = searches
  const known = [...new Set(searches.flatMap(({ knownPaths }) => [...knownPaths]))]
  const hint = known.length > 0 ? `; ${suggest(field, known)}` : ''
  const why = rules?.actionAt(field) === 'drop' ? ", which the dataset's rules drop" : ''
  return new ConfigError(`--where: no row or letter of ${dataset.config.name} has the field ${field}${why}${hint}`)
}
