import type { DatasetConfig } from '../../config/load.ts'
import type { SourcePartition } from '../../core/source.ts'
import type { RowTree } from '../../engine/added-columns.ts'
import { isSibling, sourceOf } from '../../engine/meanings.ts'
import { findSource } from '../../engine/partitioning.ts'
import { isStruct } from '../../engine/types.ts'
import type { EventType } from '../../formats/format.ts'
import { Layout } from '../../formats/layout.ts'
import type { RowSettings } from '../../sink/rows/row-writer.ts'
import { newestEvents, rehearse } from './samples.ts'

export interface DebeziumTopic {
  topic: string
  /** Whether its events are JSON that names no schema of the registry. */
  hasJsonText: boolean
  /** How its keys can land. Undefined if its events have none. */
  key: 'decoded' | 'string' | undefined
  /** The fields of its decoded keys, if an event has shown them. */
  keyFields: string[]
}

export function isEnvelope(tree: RowTree): boolean {
  const [op, source, before, after] = ['op', 'source', 'before', 'after'].map((name) => findSource(tree, name))
  return op?.type === 'string' && isStruct(source?.type) && !!(before ?? after)
}

const emptyLayout = (key: 'none' | 'decoded') => Layout.open(null, { key, headers: false, partitionBy: [] })

/**
 * Undefined unless a topic's values are Debezium's envelopes.
 * @param value the schema that they are expected to have. Without one, the newest events tell
 */
export async function recogniseDebezium(
  rows: RowSettings,
  partitions: SourcePartition[] | undefined,
  topic: string,
  value: EventType | undefined,
): Promise<DebeziumTopic | undefined> {
  const sample = (key: 'none' | 'decoded') =>
    rehearse({ ...rows, takesJson: true }, emptyLayout(key), newestEvents(partitions, topic))
  const values = value ? emptyLayout('none').fit(value) : (await sample('none')).layout
  if (typeof values === 'string' || !isEnvelope(values.buffer.tree)) return undefined
  const { layout, landed, causes, hasJsonText } = await sample('decoded')
  const key = findSource(layout.buffer.tree, '_key')
  const keyFields = isStruct(key?.type) ? key.type.fields.filter((each) => !isSibling(each)).map(sourceOf) : []
  const otherKeys = causes.length > 0 ? 'string' : landed > 0 ? undefined : 'decoded'
  return { topic, hasJsonText, key: key ? 'decoded' : otherKeys, keyFields }
}

/** The settings that a dataset still needs to read the topic, so that a current table can be added at any time. */
export function settingsFor({ hasJsonText, key }: DebeziumTopic, dataset: Pick<DatasetConfig, 'parser' | 'key'>) {
  return {
    ...(hasJsonText && dataset.parser.type === 'avro' && { parser: 'json' }),
    ...(key && key !== dataset.key && { key }),
  }
}

const keyFieldsOf = ({ keyFields }: DebeziumTopic) => (keyFields.length > 0 ? keyFields : ['<field>'])

/** For a dataset that has `current`, and whose table has its keys in this form. */
export const suggestKeyFields = (found: DebeziumTopic, key: string) =>
  `to go on with the table of ${found.topic}, give the dataset "key":"${key}", and its current "keyFields":${JSON.stringify(keyFieldsOf(found))}`

/** @param hasRows whether the dataset's table exists, whose keys stay as they are */
export function suggestCurrent(found: DebeziumTopic, dataset: DatasetConfig, hasRows: boolean): string {
  const keepsKey = hasRows && dataset.key !== found.key
  const current = {
    name: `${dataset.name}_current`,
    changes: 'debezium',
    ...((keepsKey || !found.key) && { keyFields: keyFieldsOf(found) }),
  }
  const settings = JSON.stringify({ ...settingsFor(found, dataset), ...(keepsKey && { key: dataset.key }), current })
  return `${found.topic} holds Debezium's changes. For a table with the newest row of each key, add this to the dataset: ${settings.slice(1, -1)}`
}
