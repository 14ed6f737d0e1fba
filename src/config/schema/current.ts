import type { z } from 'zod'
import type { KeyFormat } from '../../engine/added-columns.ts'
import { type ChangeShape, SOURCE_POSITIONS, takesBareKeys } from '../../formats/changes/change-shape.ts'
import { FieldRules, hasUnruledKey, type RuleSettings } from '../../formats/rules/field-rules.ts'

/** A dataset's second table, which has the newest row of each key. */
export interface CurrentConfig extends ChangeShape {
  /** May hold `{topic}`. */
  name: string
  deletes: 'vectors' | 'rewrite'
  keyless: 'refuse' | 'skip'
  expiredKeys: 'refuse' | 'skip'
  /** In milliseconds. */
  retention: number
  tableProperties?: Record<string, string>
}

interface Keyed extends RuleSettings {
  name: string
  topics: unknown[]
  topicPattern?: unknown
  key: KeyFormat
  tombstones: 'row' | 'skip'
  current?: CurrentConfig
}

/** Gives `key` its default, and refuses the settings under which keys would leak, or a current table would be wrong. */
export function withCurrent<Dataset extends Omit<Keyed, 'key'> & { key?: KeyFormat }>(
  { key, ...rest }: Dataset,
  context: z.RefinementCtx,
) {
  const { current } = rest
  // Fields can be found only in a decoded key.
  const dataset = { ...rest, key: key ?? (current?.changes === 'debezium' || current?.keyFields ? 'decoded' : 'bytes') }
  const leak = keyLeak(dataset)
  if (leak) context.addIssue({ code: 'custom', path: ['fields'], message: leak })
  for (const [at, message] of current ? problemsOf(dataset, current) : [])
    context.addIssue({ code: 'custom', path: at.split('.'), message })
  return dataset
}

function keyLeak(dataset: Keyed): string | undefined {
  const rules = FieldRules.of(dataset)
  // Ingested files have no keys.
  const readsTopics = dataset.topics.length > 0 || dataset.topicPattern !== undefined
  if (!rules || !readsTopics || !hasUnruledKey(rules, dataset.key)) return undefined
  const hiding = `${dataset.current ? '' : '"drop", or '}"hash" with a hashKey`
  return `must say what becomes of the events' keys, which may repeat a hidden field: add "${rules.added.key}": ${hiding}, or "keep" if they hold nothing personal`
}

function* problemsOf(dataset: Keyed, current: CurrentConfig): Iterable<[key: string, message: string]> {
  const { name, key, tombstones } = dataset
  const { changes, keyFields } = current
  if (name.includes('{record}'))
    yield ['current', 'cannot be used with {record}, which spreads a key over several tables']
  if (current.name.includes('{record}')) yield ['current.name', 'cannot hold {record}']
  if (name.includes('{topic}') !== current.name.includes('{topic}'))
    yield ['current.name', "must hold {topic} if, and only if, the dataset's name does"]
  if (changes === 'upsert' && tombstones === 'skip')
    yield ['tombstones', 'must be "row" where current.changes is "upsert", or no key would ever be deleted']
  const tellsFields = key === 'decoded' || (key === 'string' && takesBareKeys(current))
  if (changes === 'upsert' && keyFields && !tellsFields)
    yield [
      'key',
      'must be "decoded" with current.keyFields, or "string" for one field, as a tombstone has those fields only in its key',
    ]
  if (!keyFields && key === 'none') yield ['key', 'cannot be "none", as the current table goes by it']
  if (changes === 'debezium' && !keyFields && key === 'bytes')
    yield ['key', 'cannot be "bytes", which change with the schema\'s id: use "decoded", or set current.keyFields']
  const rules = FieldRules.of(dataset)
  if (!rules) return
  for (const path of keyPaths(current, rules))
    if (rules.actionAt(path) === 'drop') yield ['fields', `drops ${path}, which the current table needs for its key`]
  for (const problem of hashProblems(dataset, current, rules)) yield ['fields', problem]
  for (const path of orderPaths(current, rules))
    if (rules.actionAt(path) !== 'keep')
      yield ['fields', `must keep ${path}, by which the current table applies changes`]
}

/** A delete finds its row only if all places of a key's field are hashed, or none. */
function* hashProblems({ key }: Keyed, current: CurrentConfig, rules: FieldRules): Iterable<string> {
  const { keyFields = [] } = current
  const { added, root } = rules
  for (const field of keyFields) {
    // Debezium's delete can do without its key, but goes by that if it has one.
    const places = [...placesOf(field, current, rules), ...(key === 'decoded' ? [`${added.key}.${field}`] : [])]
    const [hashed, clear] = ['hash', 'keep'].map((action) => places.find((path) => rules.actionAt(path) === action))
    if (hashed && clear) yield `hashes ${hashed} but not ${clear}, so a delete would not find its row`
  }
  // A field's rule reaches the field of that name in a key, but not a key that has no fields.
  const [field] = keyFields
  const whole = root.enter([added.key])
  const isKeyClear = whole.action === 'keep' && !whole.hidesInside(false)
  if (takesBareKeys(current) && rules.actionAt(field) === 'hash' && isKeyClear)
    yield `hashes ${field}, and a key may be just that value: hash ${added.key} too, or ${added.key}.${field} if keys have fields`
}

/** Where events have a field of the key: those that bring a row, and those that delete one. */
const placesOf = (field: string, { changes }: CurrentConfig, { added }: FieldRules) =>
  changes === 'debezium' ? [`after.${field}`, `before.${field}`] : [field, `${added.key}.${field}`]

function keyPaths(current: CurrentConfig, rules: FieldRules): string[] {
  const { keyFields } = current
  const { key } = rules.added
  if (!keyFields) return [key, ...rules.all.map(({ path }) => path).filter((path) => path.startsWith(`${key}.`))]
  return keyFields.flatMap((field) => placesOf(field, current, rules))
}

function orderPaths({ changes, orderBy }: CurrentConfig, rules: FieldRules): string[] {
  if (changes === 'upsert') return orderBy ?? []
  const isKept = (path: string) => rules.actionAt(path) === 'keep'
  const positions = Object.values(SOURCE_POSITIONS)
  // Where all else is dropped, the fields that are named tell which database it is.
  const position = isKept('source') ? positions.flat() : (positions.find((paths) => paths.some(isKept)) ?? ['source'])
  return ['op', ...(orderBy ?? position)]
}
