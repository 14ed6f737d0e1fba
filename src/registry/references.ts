import { MAX_SCHEMA_BYTES, type SchemaText, SchemaUnavailableError } from '../core/schema-lookup.ts'
import { MAX_REFERENCES, tooLarge, UnusableSchemaError } from './limits.ts'
import type { RegistryClient, RegistrySchema } from './registry-client.ts'

export function versionPath(subject: string, version: number | 'latest'): string {
  return `/subjects/${encodeURIComponent(subject)}/versions/${version}`
}

/** Fetches what a schema refers to, at any depth, dependencies first and each once. */
export async function withReferences(client: RegistryClient, root: RegistrySchema): Promise<SchemaText> {
  refuseTransforms(root)
  const seen = new Set<string>()
  const texts = new Set<string>()
  let bytes = 0

  async function visit({ schema, schemaType, references }: RegistrySchema): Promise<void> {
    if (schemaType && schemaType !== 'AVRO') {
      throw new UnusableSchemaError(
        `the schema is ${/^\w{1,20}$/.test(schemaType) ? schemaType : 'of another type'}, not Avro`,
      )
    }
    bytes += Buffer.byteLength(schema)
    if (bytes > MAX_SCHEMA_BYTES) throw tooLarge()
    for (const { subject, version } of references ?? []) {
      const path = versionPath(subject, version)
      if (seen.has(path)) continue
      seen.add(path)
      if (seen.size > MAX_REFERENCES)
        throw new UnusableSchemaError(`the schema refers to more than ${MAX_REFERENCES} others`)
      // A version that was soft-deleted still serves the schemas that refer to it.
      const referred = await client.get(path).then((live) => live ?? client.get(`${path}?deleted=true`))
      // A registry keeps what is referred to, so this is a replica that lags, and no fault of the event.
      if (!referred)
        throw new SchemaUnavailableError(`the schema registry lacks ${path}, to which one of its schemas refers`)
      await visit(referred)
      texts.add(referred.schema)
    }
  }

  await visit(root)
  texts.delete(root.schema)
  return { text: root.schema, references: [...texts] }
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
