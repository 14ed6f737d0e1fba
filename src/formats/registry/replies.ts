import { z } from 'zod'
import type { Reply } from '../../core/http.ts'
import { jsonOf } from '../../core/json.ts'
import { MAX_SCHEMA_BYTES, SchemaForbiddenError, SchemaUnavailableError } from '../../core/schema-lookup.ts'

// A reply's text never goes into a message: a proxy's error page may repeat the request's credentials.

const rules = z
  .array(z.object({ kind: z.string().nullish(), mode: z.string().nullish(), disabled: z.boolean().nullish() }))
  .nullish()

const schemaReply = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  /** With its context, unless that is the default one. Few registries give it for an id, and none for a GUID. */
  subject: z.string().nullish(),
  references: z
    .array(z.object({ name: z.string().nullish(), subject: z.string(), version: z.union([z.int(), z.string()]) }))
    .nullish(),
  ruleSet: z.object({ domainRules: rules, encodingRules: rules }).nullish(),
})
export type RegistrySchema = z.output<typeof schemaReply>

/** No such subject, version or schema. */
const notFoundReply = z.object({ error_code: z.literal([40401, 40402, 40403]) })

const isNotFound = ({ status, body }: Reply) => status === 404 && notFoundReply.safeParse(jsonOf(body)).success

/** Whether the server has no handler for the path, be it a registry that lacks the feature or something else. */
export const isUnrouted = (reply: Reply) => [400, 404, 405, 501].includes(reply.status) && !isNotFound(reply)

/** Null if there is no such schema. */
export function schemaIn(reply: Reply): RegistrySchema | null {
  const { status, contentType, body } = reply
  if (isNotFound(reply)) return null
  if (status !== 200) throw failureOf(status)
  if (!body && contentType?.includes('json')) throw tooLarge()
  const schema = schemaReply.safeParse(jsonOf(body)).data
  if (schema) return schema
  throw new SchemaUnavailableError(
    'the reply is not a schema (an HTML page from a proxy, perhaps); check schemaRegistry.url',
  )
}

/** Null if the list is empty. */
export function subjectsIn({ status, body }: Reply): string[] | null {
  if (status !== 200) throw failureOf(status)
  const subjects = z.array(z.string()).safeParse(jsonOf(body)).data
  return subjects?.length ? subjects : null
}

export function failureOf(status: number): SchemaUnavailableError {
  const refused = `HTTP ${status}, access refused; check schemaRegistry.username and password, token or oauth`
  if (status === 401) return new SchemaUnavailableError(refused)
  if (status === 403) return new SchemaForbiddenError(`${refused}, and what they may read`)
  const wrongAddress = status === 404 || (status >= 300 && status < 400)
  return new SchemaUnavailableError(
    `HTTP ${status}${wrongAddress ? ', which is not how a registry answers; check schemaRegistry.url' : ''}`,
  )
}

/** No retry will help. The message suits a dead letter. */
export class UnusableSchemaError extends Error {}

/** The schema is of a format that Sluice does not read. */
export class OtherFormatError extends UnusableSchemaError {}

export const tooLarge = () => new UnusableSchemaError(`the schema is larger than ${MAX_SCHEMA_BYTES >> 20} MiB`)
