import { NonRecoverableEventError } from '../../core/errors.ts'
import { HttpClient } from '../../core/http.ts'
import { jsonOf } from '../../core/json.ts'
import {
  ignoreForbidden,
  MAX_SCHEMA_BYTES,
  type SchemaAnswer,
  SchemaForbiddenError,
  type SchemaLookup,
  type SchemaRef,
  type SchemaReference,
  type SchemaText,
  SchemaUnavailableError,
} from '../../core/schema-lookup.ts'
import { ApicurioClient, isConfluentApi } from './apicurio-client.ts'
import { contextOf, type RegistryAccess, RegistryClient } from './registry-client.ts'
import { OtherFormatError, type RegistrySchema, tooLarge, UnusableSchemaError } from './replies.ts'
import { fetchSchemaUrl } from './schema-urls.ts'

interface SchemaLookupOptions {
  registry?: RegistryAccess
  /** The prefixes under which an event may name its schema by URL. */
  allowedUrls?: string[]
  /** Milliseconds for one request. */
  timeout?: number
}

/** Keeps no answer: the caller caches what it has compiled, and decides when to believe `unknown`. */
export function createSchemaLookup({
  registry,
  allowedUrls = [],
  timeout = 10_000,
}: SchemaLookupOptions): SchemaLookup {
  const http = new HttpClient(timeout)
  // A client of its own, so that the registry's CA and client certificate serve no other host.
  const registryHttp = new HttpClient(timeout, { tls: registry?.tls, key: 'schemaRegistry.ssl' })
  const client = registry && new RegistryClient(registry, registryHttp)
  const apicurio = registry?.flavor === 'apicurio' ? new ApicurioClient(registry, registryHttp) : undefined
  // An id of Confluent's serializers means what the API that they have registered with says.
  const apicurioOnly = registry?.urls.every(isConfluentApi) ? undefined : apicurio
  const allowed = allowedUrls.map((url) => new URL(url))
  const inFlight = new Map<string, Promise<SchemaAnswer>>()

  function shared(key: string, ask: () => Promise<SchemaAnswer>): Promise<SchemaAnswer> {
    const answer =
      inFlight.get(key) ??
      ask()
        .catch(asUnusable)
        .finally(() => inFlight.delete(key))
    inFlight.set(key, answer)
    return answer
  }

  function fromRegistry<Client extends References>(
    client: Client | undefined,
    key: string,
    subject: string | undefined,
    ask: (client: Client) => Promise<RegistrySchema | null>,
  ): Promise<SchemaAnswer> {
    return shared(`registry ${key} ${subject}`, async () => {
      if (!client)
        throw new SchemaUnavailableError(
          'an event names its schema by a registry id; set schemaRegistry.url in the config',
        )
      const schema = await ask(client)
      return schema ? { kind: 'found', ...(await withReferences(client, schema, subject)) } : { kind: 'unknown' }
    })
  }

  async function fromUrl(url: string): Promise<SchemaAnswer> {
    return { kind: 'found', text: await fetchSchemaUrl(url, allowed, http), references: [] }
  }

  return {
    find(ref: SchemaRef) {
      if (ref.kind === 'url') return shared(`url ${ref.url}`, () => fromUrl(ref.url))
      if (ref.kind === 'guid')
        return apicurioOnly
          ? Promise.resolve({ kind: 'unknown' })
          : fromRegistry(client, ref.guid, ref.subject, (client) => client.byGuid(ref.guid))
      if (ref.kind !== 'id')
        return fromRegistry(apicurio, `${ref.kind} ${ref.digits}`, ref.subject, (client) =>
          client.byId(ref.kind, ref.digits),
        )
      if (apicurioOnly)
        return fromRegistry(apicurioOnly, `${ref.id}`, ref.subject, (client) => client.byId('contentId', ref.id))
      return fromRegistry(client, `${ref.id}`, ref.subject, (client) => findById(client, ref.id, ref.subject))
    },
    async latest(subject) {
      const source = apicurio ?? client
      const answer = source && (await fromRegistry(source, 'latest', subject, (client) => client.latest(subject)))
      if (answer?.kind === 'unusable') throw new NonRecoverableEventError('MISSING_SCHEMA', answer.reason)
      return answer?.kind === 'found'
        ? { format: answer.format, text: answer.text, references: answer.references }
        : null
    },
    async probe() {
      await apicurio?.latest('sluice-check')
      if (apicurioOnly) return
      await client?.latest('sluice-check').catch(async (error) => {
        if (!(error instanceof SchemaForbiddenError && (await client.subjects().catch(ignoreForbidden)))) throw error
      })
    },
    discardToken() {
      client?.discardToken()
      apicurio?.discardToken()
    },
  }
}

function asUnusable(error: unknown): SchemaAnswer {
  if (error instanceof OtherFormatError) return { kind: 'unusable', reason: error.message, isOtherFormat: true }
  if (error instanceof UnusableSchemaError) return { kind: 'unusable', reason: error.message }
  throw error
}

/** The schema that an id means in a topic with this subject, or null. */
async function findById(client: RegistryClient, id: number, subject?: string): Promise<RegistrySchema | null> {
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

/** The subjects of a record under RecordNameStrategy and TopicRecordNameStrategy, in place of its topic's own. */
function recordSubjects(schema: string, topicSubject: string): string[] {
  const { name, namespace } = Object(jsonOf(Buffer.from(schema)))
  if (typeof name !== 'string') return []
  const fullName = namespace && !name.includes('.') ? `${namespace}.${name}` : name
  return [fullName, topicSubject.replace(/(key|value)$/, () => fullName)]
}

const MAX_REFERENCES = 1000

/** What it takes to follow a schema's references. */
type References = Pick<RegistryClient, 'version' | 'contextWith'>

/**
 * Fetches what a schema refers to, at any depth, dependencies first. Of several references with one name, the first that
 * is met stands for all, as it does in Confluent's serializers, which wrote the events.
 * @param topicSubject tells the schema's context, where the registry has not
 */
async function withReferences(client: References, root: RegistrySchema, topicSubject?: string): Promise<SchemaText> {
  refuseTransforms(root)
  const seen = new Set<string>()
  const format = formatOf(root)
  const texts: SchemaReference[] = []
  let bytes = 0

  async function visit({ schema, schemaType, references }: RegistrySchema, context: string | undefined): Promise<void> {
    if ((schemaType || 'AVRO') !== (root.schemaType || 'AVRO'))
      throw new UnusableSchemaError('the schema refers to one of another format')
    bytes += Buffer.byteLength(schema)
    if (bytes > MAX_SCHEMA_BYTES) throw tooLarge()
    for (const reference of references ?? []) {
      const name = reference.name || reference.subject
      if (seen.has(name)) continue
      seen.add(name)
      if (seen.size > MAX_REFERENCES)
        throw new UnusableSchemaError(`the schema refers to more than ${MAX_REFERENCES} others`)
      const subject = contextOf(reference.subject) ? reference.subject : `${context ?? ''}${reference.subject}`
      const referred = await fetchReferred(client, subject, reference.version)
      await visit(referred, contextOf(referred.subject) ?? contextOf(subject))
      if (referred.schema !== root.schema) texts.push({ name, text: referred.schema })
    }
  }

  const needsContext = !root.subject && root.references?.length && topicSubject
  await visit(root, needsContext ? await client.contextWith(topicSubject) : contextOf(root.subject))
  return { format, text: root.schema, references: texts }
}

function formatOf({ schemaType }: RegistrySchema): SchemaText['format'] {
  if (!schemaType || schemaType === 'AVRO') return undefined
  if (schemaType === 'PROTOBUF') return 'protobuf'
  if (schemaType === 'JSON') return 'json'
  throw new OtherFormatError(
    `the schema is ${/^\w{1,20}$/.test(schemaType) ? schemaType : 'of another type'}, not Avro, Protobuf or JSON Schema`,
  )
}

/** A registry keeps what is referred to, so a failure here is a replica that lags or a grant that is missing. */
async function fetchReferred(client: References, subject: string, version: number | string): Promise<RegistrySchema> {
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
