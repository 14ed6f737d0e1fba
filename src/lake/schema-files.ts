import { readdir, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { readTextFile } from '../config/text-file.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { EventType } from '../formats/format.ts'
import { avro } from '../formats/formats.ts'

/** `key` is the config key or option that names the file. */
export async function readSchemaFile(file: string, key: string): Promise<EventType> {
  const text = await readTextFile(file, key)
  try {
    return avro.parse(text)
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
