import { z } from 'zod'
import { isObject } from '../core/json.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Problem } from './problems.ts'
import type { DatasetConfig } from './schema/config.ts'
import { routingKeys, tableName } from './schema/dataset.ts'

type Routing = Pick<DatasetConfig, 'name' | 'topics' | 'topicPattern' | 'exclude'>

export function readsTopic({ topics, topicPattern, exclude }: Routing, topic: string): boolean {
  if (!topicPattern) return topics.some(({ name }) => name === topic)
  return topicPattern.test(topic) && !exclude.some((pattern) => pattern.test(topic))
}

/** The table that holds a topic's offsets and letters. Under `{record}` it has no rows, and a name no record can have. */
export function homeTableName(datasetName: string, topic: string): string {
  return datasetName.replaceAll('{topic}', () => topic).replaceAll('{record}', '_home-table')
}

/** The table that holds a topic's rows of one record, under a name with `{record}`. */
export function recordTableName(datasetName: string, topic: string, record: string): string {
  return datasetName.replaceAll('{topic}', () => topic).replaceAll('{record}', () => escapeSegment(record))
}

/** The current table of the dataset that has this home table, if it keeps one. */
export function currentTableName(dataset: DatasetConfig, home: string): string | undefined {
  return dataset.current && homeTableName(dataset.current.name, topicOfTable(dataset, home) ?? '')
}

/** Whether a dataset would give this name to a current table. */
export function isCurrentName(dataset: DatasetConfig, table: string): boolean {
  const name = dataset.current?.name
  if (name === undefined) return false
  return name.includes('{topic}') ? topicOfTable({ ...dataset, name }, table) !== undefined : name === table
}

/** Works on the raw datasets, so that these problems are reported together with those of other keys. */
export function routingProblems(rawDatasets: unknown[], hasKafka: boolean): Problem[] {
  const schema = z.object(routingKeys('.'))
  const problems: Problem[] = []
  const earlier: [string, Routing][] = []
  rawDatasets.forEach((raw, index) => {
    const dataset = schema.safeParse(raw).data
    if (!dataset || !isObject(raw)) return
    const refuse = (message: string, ...path: PropertyKey[]) =>
      problems.push({ path: ['datasets', index, ...path], message })
    const { topics, topicPattern } = dataset
    if (topicPattern && raw.topics) refuse('cannot be used together with topics', 'topicPattern')
    if (!topicPattern && raw.exclude && raw.topics) refuse('applies only to topicPattern', 'exclude')
    if (!topicPattern && !raw.topics && hasKafka) refuse('is required, or else topicPattern', 'topics')
    topics.forEach(({ name }, at) => {
      if (topics.findIndex((topic) => topic.name === name) < at) refuse(`"${name}" is listed twice`, 'topics', at)
    })
    const claim = (tables: Routing, ...path: string[]) => {
      for (const [rival, other] of earlier) {
        if (sharesFolder(tables, other) || sharesFolder(other, tables))
          refuse(`"${tables.name}" would share a folder with ${rival} ("${other.name}")`, ...path, 'name')
      }
      earlier.push([[`datasets[${index}]`, ...path].join('.'), tables])
    }
    claim(dataset)
    const current = isObject(raw.current) && tableName.safeParse(raw.current.name).data
    if (current) claim({ ...dataset, name: current }, 'current')
  })
  return problems
}

/** The home tables that the config alone can name. A pattern's tables depend on which topics exist. */
export function knownTableNames({ name, topics }: Routing): string[] {
  return name.includes('{topic}') ? topics.map((topic) => homeTableName(name, topic.name)) : [homeTableName(name, '')]
}

/** The topic for which a dataset that is routed by `{topic}` writes to this home table, if there is one. */
export function topicOfTable(dataset: Routing, table: string): string | undefined {
  const [before, ...after] = homeTableName(dataset.name, '{topic}').split('{topic}')
  const length = (table.length - before.length - after.join('').length) / after.length
  const topic = table.slice(before.length, before.length + length)
  return topic && homeTableName(dataset.name, topic) === table && readsTopic(dataset, topic) ? topic : undefined
}

/** Whether a table would be another, or inside it. There it would be vacuumed away, and some disks ignore case. */
export const isInFolder = (inner: string, outer: string) =>
  `${inner.toLowerCase()}/`.startsWith(`${outer.toLowerCase()}/`)

function sharesFolder(inner: Routing, outer: Routing): boolean {
  const [innerTopics, outerTopics] = [inner, outer].map(({ topicPattern, exclude }) => `${topicPattern}${exclude}`)
  const [innerHome, outerHome] = [inner, outer].map(({ name }) => homeTableName(name, '{topic}'))
  if (inner.topicPattern && innerTopics === outerTopics && isInFolder(innerHome, outerHome)) return true
  return [...knownTableNames(inner), ...(inner.name.includes('/') ? [inner.name] : [])].some(
    (table) =>
      knownTableNames(outer).some((other) => isInFolder(table, other)) ||
      (outer.name.includes('{topic}') && !table.includes('{') && topicOfTable(outer, table) !== undefined),
  )
}
