import { readdirSync, readFileSync } from 'node:fs'
import { posix, sep } from 'node:path'
import { expect, it } from 'vitest'

/** Lowest first. A folder imports only from the lines above its own. */
const LAYERS = [
  ['core'],
  ['store'],
  ['engine'],
  ['parquet'],
  ['table', 'formats'],
  ['letters', 'sources'],
  ['sink'],
  ['config'],
  ['lake'],
  ['tasks'],
  ['daemon', 'operations'],
  ['console', 'testing'],
  ['cli', 'index.ts'],
]

/** What only one folder may know, and the files that choose it. */
const SECRETS = [
  { folder: 'table/delta/', chosenBy: ['table/formats.ts'], words: /_delta_log|'delta\.[a-z]|\bschemaString\b/ },
  { folder: 'table/iceberg/', chosenBy: ['table/formats.ts'], words: /'(manifest-list|table-uuid|snapshot-id)'/ },
  { folder: 'formats/avro/', chosenBy: ['formats/formats.ts'], words: /\bAvro(Type|Record|Union)\b/ },
  { folder: 'formats/protobuf/', chosenBy: ['formats/formats.ts'], words: /'protobufjs'/ },
  { folder: 'sources/kafka/', words: /'kafkajs(\/[^']*)?'/ },
]

const layerOf = (file) => LAYERS.findIndex((folders) => folders.includes(file.split('/')[0]))

function importsOf(file, source): string[] {
  const specifiers = [...source.matchAll(/\b(?:from|import)\s*\(?\s*'(\.[^'\s]+)'/g)].map((match) => match[1])
  return specifiers.map((specifier) => posix.join(posix.dirname(file), specifier))
}

function breaches(file, source): string[] {
  if (layerOf(file) < 0) return [`${file} has no layer`]
  const imports = importsOf(file, source)
  const isUpward = (target) => target.split('/')[0] !== file.split('/')[0] && layerOf(target) >= layerOf(file)
  const kept = SECRETS.filter(({ folder }) => !file.startsWith(folder))
  const isHidden = (target) =>
    kept.some(({ folder, chosenBy }) => target.startsWith(folder) && chosenBy?.includes(file) === false)
  return [
    ...imports.filter((target) => isUpward(target) || isHidden(target)).map((target) => `${file} imports ${target}`),
    ...kept.flatMap(({ words }) => words.exec(source)?.[0] ?? []).map((word) => `${file} says ${word}`),
  ]
}

/** Imports of types count too. */
function cycles(sources: Record<string, string>): string[] {
  const done = new Set<string>()
  function from(file, path): string[] {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' > ')]
    if (done.has(file)) return []
    const found = importsOf(file, sources[file] ?? '').flatMap((target) => from(target, [...path, file]))
    done.add(file)
    return found
  }
  return Object.keys(sources).flatMap((file) => from(file, []))
}

const sources = Object.fromEntries(
  readdirSync('src', { recursive: true })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [file.replaceAll(sep, '/'), readFileSync(`src/${file}`, 'utf8')]),
)

it('imports only from lower layers, and keeps Delta, Avro and kafkajs in their folders', () => {
  expect(sources).toHaveProperty(['core/errors.ts'])
  expect(Object.entries(sources).flatMap(([file, source]) => breaches(file, source))).toEqual([])
})

it('has no import cycle', () => expect(cycles(sources)).toEqual([]))

it.each([
  ['table/a.ts', "import type { A } from '../sink/a.ts'"],
  ['formats/a.ts', "export * from '../table/a.ts'"],
  ['config/schema/a.ts', "await import('../../cli/a.ts')"],
  ['table/a.ts', "import { A } from './delta/a.ts'"],
  ['tasks/a.ts', "store.list('_delta_log')"],
  ['sink/a.ts', "import type { A } from '../formats/avro/a.ts'"],
  ['sources/a.ts', "import kafkajs from 'kafkajs'"],
  ['misc/a.ts', ''],
])('notices a breach in %s: %s', (file, source) => {
  expect(breaches(file, source)).toHaveLength(1)
})

it('notices a cycle', () => {
  const files = { 'a.ts': "import './b.ts'", 'b.ts': "import type { A } from './a.ts'" }
  expect(cycles(files)).toEqual(['a.ts > b.ts > a.ts'])
})
