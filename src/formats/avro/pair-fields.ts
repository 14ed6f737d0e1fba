import type { RecordField, RecordType } from './schema.ts'

/**
 * For each writer's field, the reader's field that it feeds. As Avro specifies, the reader's aliases rename the
 * writer's fields first, so an old name can be given to a new field.
 */
export function pairFields(writer: RecordType, reader: RecordType): Map<RecordField, RecordField> {
  const written = new Map(writer.fields.map((field) => [field.name, field]))
  const fed = new Map<RecordField, RecordField>()
  /** By the name of a reader's field, the writer's field that is renamed to it. */
  const renamed = new Map<string, RecordField>()
  for (const field of reader.fields) {
    // A writer that declares the same alias has been through that renaming.
    const past = new Set(written.get(field.name)?.aliases)
    const old = field.aliases
      .filter((alias) => !past.has(alias))
      .map((alias) => written.get(alias))
      .find((candidate) => candidate && !fed.has(candidate))
    if (!old) continue
    fed.set(old, field)
    renamed.set(field.name, old)
  }

  const wanted = new Map(reader.fields.map((field) => [field.name, field]))
  const keepingNames = writer.fields.filter((field) => !fed.has(field))
  // No field is renamed to a name that another keeps. It keeps its own then, and so joins the list.
  for (const field of keepingNames) {
    const namesake = wanted.get(field.name)
    if (namesake) fed.set(field, namesake)
    else fed.delete(field)
    const displaced = renamed.get(field.name)
    if (displaced) keepingNames.push(displaced)
  }
  return fed
}
