import { readdir, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { readTextFile } from '../config/load.ts'
import { ConfigError, messageOf } from '../core/errors.ts'
import type { AvroType } from '../formats/legacy.ts'
import { canonicalForm, fingerprintOf, parseSchema, SchemaSet } from '../formats/legacy.ts'

/** `key` is the config key or option that names the file. */
export async function readSchemaFile(file: string, key: string): Promise<AvroType> {
  const text = await readTextFile(file, key)
  try {
    return parseSchema(text)
  } catch (error) {
    throw new ConfigError(`${key}: ${file}: ${messageOf(error)}`)
  }
}

/** The schemas in files and folders, by fingerprint. One file may use the names that another defines. */
export async function readSchemaFiles(paths: string[], key: string): Promise<Map<string, AvroType>> {
  const files = (await Promise.all(paths.map(avscFilesAt))).flat()
  let left = await Promise.all(files.map(async (file) => ({ file, text: await readTextFile(file, key) })))
  const set = new SchemaSet()
  const found = new Map<string, { file: string; type: AvroType }>()
  while (left.length > 0) {
    const failed: ((typeof left)[number] & { error: unknown })[] = []
    for (const { file, text } of left) {
      try {
        const type = set.add(text)
        // A file that is a list defines its members, each of which events may be written with.
        for (const each of type.kind === 'union' ? [type, ...type.branches] : [type]) keep(found, file, each, key)
      } catch (error) {
        if (error instanceof ConfigError) throw error
        failed.push({ file, text, error })
      }
    }
    if (failed.length === left.length) throw new ConfigError(`${key}: ${failed[0].file}: ${messageOf(failed[0].error)}`)
    left = failed
  }
  return new Map([...found].map(([fingerprint, { type }]) => [fingerprint, type]))
}

function keep(found: Map<string, { file: string; type: AvroType }>, file: string, type: AvroType, key: string): void {
  const fingerprint = fingerprintOf(type)
  const twin = found.get(fingerprint)
  if (twin && canonicalForm(twin.type, true) !== canonicalForm(type, true)) {
    throw new ConfigError(
      `${key}: ${twin.file} and ${file} differ only in their logical types, which an event's fingerprint cannot tell apart; keep one`,
    )
  }
  found.set(fingerprint, { file, type })
}

export async function avscFilesAt(path: string): Promise<string[]> {
  if (!(await stat(path).catch(() => null))?.isDirectory()) return [path]
  const names = await readdir(path, { recursive: true })
  return names
    .filter((name) => /\.avsc$/i.test(name))
    .sort()
    .map((name) => join(path, name))
}
