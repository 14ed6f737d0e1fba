import { aliasesOf, isSibling, sourceOf, sourcesOf } from './meanings.ts'
import type { Field } from './types.ts'

// Which of a struct's columns each of a record's fields feeds.

/** Without the characters that Delta bars. */
export const columnName = (name: string) => name.toWellFormed().replace(/[ ,;{}()=\p{Cc}]/gu, '_') || '_'

/** Equal for names that SQL cannot tell apart. */
const sqlName = (name: string) => columnName(name).toLowerCase()

/** A field's own column goes before one that has it as an alias, so a table that has both keeps them apart. */
export function pairColumns(names: readonly string[], columns: readonly Field[]): Map<string, Field> {
  const waiting = new Set(names)
  const paired = new Map<string, Field>()
  for (const column of columns)
    if (waiting.has(sourceOf(column)) && !isSibling(column)) paired.set(sourceOf(column), column)
  for (const name of paired.keys()) waiting.delete(name)
  for (const column of columns) {
    if (waiting.size === 0) break
    if (paired.has(sourceOf(column))) continue
    const name = aliasesOf(column).findLast((alias) => waiting.has(alias))
    if (name === undefined) continue
    waiting.delete(name)
    paired.set(name, column)
  }
  return paired
}

export interface NamedField {
  name: string
  /** Its former names. */
  aliases?: readonly string[]
}

/** A schema may declare any number, and each is stored in the table's. */
const MOST_ALIASES = 100

/**
 * As `pairColumns`, and finds the columns of renamed fields too. `aliases` are the names that the column, or a new one,
 * must learn, after which `pairColumns` alone gives the same pairs, and also knows the writers from before the renaming.
 * @param suits whether a field that is only spelt like a column, and so may be another thing, belongs in it
 */
export function followRenames<Member extends NamedField>(
  members: readonly Member[],
  columns: readonly Field[],
  suits: (member: Member, column: Field) => boolean,
): { column: Field | undefined; aliases: string[] }[] {
  const names = members.map(({ name }) => name)
  const paired = pairColumns(names, columns)
  const free = new Set(columns.filter((column) => !isSibling(column)))
  for (const column of paired.values()) free.delete(column)
  const current = new Set(names)
  // A former name that the record has given to another field says nothing about this one.
  const formerNames = ({ aliases = [] }: Member) => aliases.filter((name) => !current.has(name)).slice(0, MOST_ALIASES)

  function claim(spell: (name: string) => string, wanted: (member: Member) => string[], accepts: typeof suits): void {
    const byName = new Map(
      [...free].flatMap((column) => sourcesOf(column).map((name) => [spell(name), column] as const)),
    )
    for (const member of members) {
      if (paired.has(member.name)) continue
      const found = wanted(member).flatMap((name) => byName.get(spell(name)) ?? [])
      // Of several, the newest is the one that the field fed last.
      const column = found
        .sort((a, b) => columns.indexOf(a) - columns.indexOf(b))
        .findLast((column) => free.has(column) && accepts(member, column))
      if (column && free.delete(column)) paired.set(member.name, column)
    }
  }
  claim(String, formerNames, () => true)
  claim(sqlName, ({ name }) => [name], suits)

  const known = new Set(columns.flatMap(sourcesOf))
  return members.map((member) => {
    const column = paired.get(member.name)
    const aliases = formerNames(member).filter((name) => !known.has(name))
    return { column, aliases: column && !sourcesOf(column).includes(member.name) ? [...aliases, member.name] : aliases }
  })
}

export const takenNames = (names: string[]) => new Map(names.map((name) => [name.toLowerCase(), 1]))

/**
 * Delta compares names without case and bars some characters. The first to come keeps its name. `taken` holds the
 * last suffix given to each name.
 */
export function freeName(wanted: string, taken: Map<string, number>): string {
  const base = columnName(wanted)
  let name = base
  let suffix = taken.get(base.toLowerCase()) ?? 1
  while (taken.has(name.toLowerCase())) name = `${base}_${++suffix}`
  taken.set(name.toLowerCase(), 1).set(base.toLowerCase(), suffix)
  return name
}
