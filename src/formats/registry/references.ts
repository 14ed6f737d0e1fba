import {
  MAX_SCHEMA_BYTES,
  SchemaForbiddenError,
  type SchemaText,
  SchemaUnavailableError,
} from '../../core/schema-lookup.ts'
import { contextOf, inContext, type RegistryClient } from './registry-client.ts'
import { OtherFormatError, type RegistrySchema, tooLarge, UnusableSchemaError } from './replies.ts'

const MAX_REFERENCES = 1000

/**
 * Fetches what a schema refers to, at any depth, dependencies first. Of several references with one name, the first that
 * is met stands for all, as it does in Confluent's serializers, which wrote the events.
 * @param topicSubject tells the schema's context, where the registry has not
 */
export async function withReferences(
  client: RegistryClient,
  root: RegistrySchema,
  topicSubject?: string,
): Promise<SchemaText> {
  refuseTransforms(root)
  const seen = new Set<string>()
  const texts = new Set<string>()
  let bytes = 0

  async function visit({ schema, schemaType, references }: RegistrySchema, context: string | undefined): Promise<void> {
    if (schemaType && schemaType !== 'AVRO') {
      throw new OtherFormatError(
        `the schema is ${/^\w{1,20}$/.test(schemaType) ? schemaType : 'of another type'}, not Avro`,
      )
    }
    bytes += Buffer.byteLength(schema)
    if (bytes > MAX_SCHEMA_BYTES) throw tooLarge()
    for (const reference of references ?? []) {
      const name = reference.name || reference.subject
      if (seen.has(name)) continue
      seen.add(name)
      if (seen.size > MAX_REFERENCES)
        throw new UnusableSchemaError(`the schema refers to more than ${MAX_REFERENCES} others`)
      const subject = inContext(context, reference.subject)
      const referred = await fetchReferred(client, subject, reference.version)
      await visit(referred, contextOf(referred.subject) ?? contextOf(subject))
      texts.add(referred.schema)
    }
  }

  const needsContext = !root.subject && root.references?.length && topicSubject
  await visit(root, needsContext ? await client.contextWith(topicSubject) : contextOf(root.subject))
  texts.delete(root.schema)
  return { text: root.schema, references: [...texts] }
}

/** A registry keeps what is referred to, so a failure here is a replica that lags or a grant that is missing. */
async function fetchReferred(client: RegistryClient, subject: string, version: number): Promise<RegistrySchema> {
  const what = `version ${version} of the subject ${subject}, to which one of its schemas refers`
  const referred = await client.version(subject, version).catch((error) => {
    if (!(error instanceof SchemaForbiddenError)) throw error
    throw new SchemaUnavailableError(`the schema registry refuses ${what}; allow Sluice to read that subject`)
  })
  if (referred) return referred
  throw new SchemaUnavailableError(`the schema registry lacks ${what}`)
}

/** Reading past a rule that a consumer must undo, such as field encryption, would land ciphertext as if it were data. */
function refuseTransforms({ ruleSet }: RegistrySchema): void {
  const rules = [...(ruleSet?.domainRules ?? []), ...(ruleSet?.encodingRules ?? [])]
  if (rules.some(({ kind, mode, disabled }) => !disabled && kind !== 'CONDITION' && mode !== 'WRITE')) {
    throw new UnusableSchemaError(
      'the schema has rules that transform or encrypt the payload, which Sluice cannot apply',
    )
  }
}
