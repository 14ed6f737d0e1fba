import { readdir, stat } from 'node:fs/promises'
import { basename, dirname, join, resolve } from 'node:path'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { FormatName, SchemaText } from '../core/schema-lookup.ts'
import { readTextFile } from '../core/text-file.ts'
import type { EventType } from '../formats/format.ts'
import { avro, importsOf, parseSchema } from '../formats/formats.ts'
import { formatOfText } from '../formats/schema-text.ts'

/** An Avro schema. `key` is the config key or option that names the file. */
export async function readSchemaFile(file: string, key: string): Promise<EventType> {
  const text = await readTextFile(file, key)
  return blaming(file, key, () => avro.parse(text))
}

/** A schema of any format. */
export async function readAnySchemaFile(file: string, key: string): Promise<EventType> {
  const schema = await readSchemaText(file, key)
  return blaming(file, key, () => parseSchema(schema))
}

/** A message of a .proto file. `keys` are the config keys or options that give the two. */
export async function readMessage(file: string, name: string | undefined, keys: { file: string; name: string }) {
  const schema = await readSchemaText(file, keys.file, 'protobuf')
  const first = blaming(file, keys.file, () => parseSchema(schema))
  if (name === undefined && first.isUnion)
    throw new ConfigError(`${keys.name}: ${file} has several messages, such as ${first.name}; name one`)
  const type = first.message?.({ name }) ?? first
  if (typeof type === 'string') throw new ConfigError(`${keys.name}: ${file}: ${type}`)
  return type
}

/** With the files that it imports. One that is not found matters only if a message needs its types. */
export async function readSchemaText(file: string, key: string, given?: FormatName): Promise<SchemaText> {
  const text = await readTextFile(file, key)
  const format = given ?? (/\.proto$/i.test(file) ? 'protobuf' : formatOfText(text))
  const texts = new Map([[resolve(file), text]])
  for (const [path, text] of format === 'protobuf' ? texts : []) {
    for (const name of blaming(path, key, () => importsOf(text))) {
      const found = (await findUpwards(dirname(resolve(file)), name)) ?? (await findUpwards(dirname(path), name))
      if (found && !texts.has(found)) texts.set(found, await readTextFile(found, key))
    }
  }
  return { format, text, references: [...texts].slice(1).map(([path, text]) => ({ name: basename(path), text })) }
}

/** An import's path starts at the root of a tree of .proto files, which may be any folder above. */
async function findUpwards(folder: string, name: string): Promise<string | undefined> {
  const path = join(folder, name)
  if ((await stat(path).catch(() => null))?.isFile()) return path
  return dirname(folder) === folder ? undefined : findUpwards(dirname(folder), name)
}

function blaming<T>(file: string, key: string, parse: () => T): T {
  try {
    return parse()
  } catch (error) {
    throw new ConfigError(`${key}: ${file}: ${messageOf(error)}`)
  }
}

/** The schemas in files and folders, by fingerprint. One file may use the names that another defines. */
export async function readSchemaFiles(paths: string[], key: string): Promise<Map<string, EventType>> {
  const files = (await Promise.all(paths.map(avscFilesAt))).flat()
  const texts = await Promise.all(files.map(async (file) => ({ file, text: await readTextFile(file, key) })))
  return avro.parseFiles(texts, key)
}

export async function avscFilesAt(path: string): Promise<string[]> {
  if (!(await stat(path).catch(() => null))?.isDirectory()) return [path]
  const names = await readdir(path, { recursive: true })
  return names
    .filter((name) => avro.schemaFileName.test(name))
    .sort()
    .map((name) => join(path, name))
}
