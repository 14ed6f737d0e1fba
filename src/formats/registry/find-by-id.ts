import { ignoreForbidden, SchemaForbiddenError } from '../../core/schema-lookup.ts'
import type { RegistryClient } from './registry-client.ts'
import type { RegistrySchema } from './replies.ts'
import { contextOf, recordSubjects } from './subjects.ts'

/** The schema that an id means in a topic with this subject, or null. */
export async function findById(client: RegistryClient, id: number, subject?: string): Promise<RegistrySchema | null> {
  // Within a named context, a registry finds only the subject's own ids, and so none of a record's subject.
  if (!subject || client.isInOneContext) return client.byId(id)
  const schema = await client.byId(id, subject).catch(async (error) => {
    const found = error instanceof SchemaForbiddenError && (await underRecordSubject(client, id, subject))
    return found || Promise.reject(error)
  })
  // For an id that the subject lacks, as it may while a copy lags, a registry falls back on the default context's.
  const isFallback = schema?.subject && schema.subject !== subject && !contextOf(schema.subject)
  const context = isFallback && (await client.contextWith(subject))
  return context ? client.byId(id, context) : schema
}

/**
 * A registry may refuse the topic's subject to credentials that may read only its records' subjects. The id alone could
 * be another context's, so it serves only to learn the record's name, as in Confluent's deserializers.
 */
async function underRecordSubject(client: RegistryClient, id: number, topicSubject: string) {
  const candidate = await client.byId(id).catch(ignoreForbidden)
  for (const subject of candidate ? recordSubjects(candidate.schema, topicSubject) : []) {
    const schema = await client.byId(id, subject).catch(ignoreForbidden)
    if (schema) return schema
  }
  return undefined
}
