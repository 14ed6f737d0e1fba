import { commandLine } from '../../core/command-line.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { keyPathsIn } from '../../formats/changes/key-paths.ts'
import { Layout, type RowShape } from '../../formats/layout.ts'
import { FieldRules, isWeaker, type RuleSettings } from '../../formats/rules/field-rules.ts'
import {
  DROPPED_FIELDS_PROPERTY,
  FIELDS_PROPERTY,
  HASH_KEY_PROPERTY,
  PARTITION_BY_PROPERTY,
} from '../../table/marks.ts'
import type { Change, TableView } from '../../table/table.ts'

// A home table records the field rules of its rows, so that an old or mistaken config cannot land what they hide.

type KeyRules = Pick<RowShape, 'rules' | 'addedPrefix' | 'current'>

/** A key cannot be found from it, any more than from the table's other hashes. */
const fingerprintOf = (rules: FieldRules) => rules.hash('sluice.hashKey').slice(0, 16)

/** The properties that record these rules. Those that the table has and the rules lack are emptied. */
export function rulesProperties({ properties }: TableView, rules: FieldRules | undefined): Record<string, string> {
  if (!rules?.hidesAny) return FIELDS_PROPERTY in properties ? { [FIELDS_PROPERTY]: '{}' } : {}
  const fields = JSON.stringify(Object.fromEntries(Object.entries(rules.fields).sort()))
  return { [FIELDS_PROPERTY]: fields, ...(rules.hashesAny && { [HASH_KEY_PROPERTY]: fingerprintOf(rules) }) }
}

const recordedFields = ({ properties }: TableView): RuleSettings['fields'] =>
  JSON.parse(properties[FIELDS_PROPERTY] ?? '{}')

/** The table's own rules, which can hide values but not hash them. */
const recordedRules = (table: TableView, addedPrefix: string | undefined) =>
  FieldRules.of({ fields: recordedFields(table), addedPrefix })

/** In words, each way in which the rules would show more than the table's do, or give other hashes. */
export function weakenings(
  table: TableView,
  { rules, addedPrefix }: Pick<RowShape, 'rules' | 'addedPrefix'>,
): string[] {
  const recorded = recordedRules(table, addedPrefix)
  if (!recorded) return []
  const ours = rules ?? new FieldRules({ addedPrefix })
  const named = [...new Set([...recorded.all, ...ours.all].flatMap(({ path, action }) => (action ? path : [])))]
  // A field's twin in a key or in a change's other image is named only if the field itself is not.
  const weaker = (paths: string[]) =>
    paths.flatMap((path) => {
      const [was, is] = [recorded.actionAt(path), ours.actionAt(path)]
      return isWeaker(is, was) ? `${path} from ${was} to ${is}` : []
    })
  const own = weaker(['*', ...named])
  const fingerprint = table.properties[HASH_KEY_PROPERTY]
  const hasOtherKey = recorded.hashesAny && ours.hashesAny && fingerprint !== fingerprintOf(ours)
  return [
    ...(own.length > 0 ? own : weaker([...new Set([...recorded.paths, ...ours.paths])])),
    ...(hasOtherKey ? ['hashKey is another'] : []),
  ]
}

/** A field of a current table's key that would land otherwise than in the log's rows, as its hash is new, gone or another. */
function rehashedKey(log: TableView, { rules, addedPrefix, current }: KeyRules): string | undefined {
  // The property comes with the first rows, and stays when they have expired.
  if (!current || !log.schema || !(PARTITION_BY_PROPERTY in log.properties)) return undefined
  const recorded = recordedRules(log, addedPrefix)
  return keyPathsIn(log.schema, current, addedPrefix).find((path) => {
    const was = recorded?.actionAt(path) === 'hash' && log.properties[HASH_KEY_PROPERTY]
    return was !== (rules?.actionAt(path) === 'hash' && fingerprintOf(rules))
  })
}

/** Nobody can accept this, as no merge could tell which old rows the new changes are meant for. */
export function checkKeyHashes(log: TableView, shape: KeyRules): void {
  const path = rehashedKey(log, shape)
  if (path === undefined) return
  throw new NeedsAttentionError(
    `fields: ${path} is not hashed as in the rows of ${log.store.url}, so the current table would take one key for two: ` +
      'put its rule and hashKey back, or use a new dataset',
  )
}

export function checkRules(table: TableView, shape: RowShape): void {
  checkKeyHashes(table, shape)
  const found = weakenings(table, shape)
  if (found.length === 0) return
  throw new NeedsAttentionError(
    `fields: the rules are weaker than those that ${table.store.url} was written with (${found.join('; ')}): put those back, or accept these`,
    { remedy: commandLine`accept-rules` },
  )
}

/** For a commit to a home table. It is fenced if another writer has made the rules stricter meanwhile. */
export function recordRules(home: TableView, shape: RowShape, change: Change): Change {
  return {
    ...change,
    replaceProperties: { ...change.replaceProperties, ...rulesProperties(home, shape.rules) },
    holds: () => weakenings(home, shape).length === 0 && !rehashedKey(home, shape) && (change.holds?.() ?? true),
  }
}

/** The layout of a table's own columns, and of the fields that it has seen dropped. */
export const openLayout = ({ schema, properties }: TableView, shape: RowShape, takesMisfit = false) =>
  Layout.open(schema, shape, JSON.parse(properties[DROPPED_FIELDS_PROPERTY] ?? '[]'), takesMisfit)

export function droppedProperties({ ruling }: Layout): Record<string, string> {
  return ruling?.remembered.length ? { [DROPPED_FIELDS_PROPERTY]: JSON.stringify(ruling.remembered) } : {}
}
