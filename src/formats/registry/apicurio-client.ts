import { z } from 'zod'
import type { HttpClient, Reply } from '../../core/http.ts'
import { jsonOf } from '../../core/json.ts'
import { type ApicurioIdKind, SchemaUnavailableError } from '../../core/schema-lookup.ts'
import { formatOfText } from '../schema-text.ts'
import { type RegistryAccess, RegistryClient } from './registry-client.ts'
import { failureOf, type RegistrySchema, tooLarge } from './replies.ts'

/** Apicurio 2 and 3 both serve this version. */
const API = '/apis/registry/v2'

const referencesReply = z.array(
  z.object({ name: z.string().nullish(), groupId: z.string().nullish(), artifactId: z.string(), version: z.string() }),
)
const versionReply = z.object({ globalId: z.int() })
/** A path that the server lacks gives a plain `NotFoundException`. */
const notFoundReply = z.object({ name: z.string().regex(/^(Artifact|Version|Content|Group)NotFoundException$/) })

export const isConfluentApi = (url: string) => new URL(url).pathname.includes('/apis/ccompat/')

/**
 * Reads through Apicurio's own API. Its Confluent API knows only one kind of id, by a setting of the server, and no
 * groups.
 */
export class ApicurioClient {
  readonly #client: RegistryClient

  /** A URL may be that of the server, or of any of its APIs. */
  constructor(access: RegistryAccess, http: HttpClient) {
    const urls = access.urls.map((text) => {
      const url = new URL(text)
      url.pathname = url.pathname.replace(/(\/apis\/(ccompat|registry)\/v\d+)?\/?$/, API)
      return url.href
    })
    this.#client = new RegistryClient({ ...access, urls }, http)
  }

  async byId(kind: ApicurioIdKind, id: string | number): Promise<RegistrySchema | null> {
    const path = `/ids/${kind}s/${id}`
    const schema = await this.#client.read(path, (reply) => (isFound(reply) ? textIn(reply) : null))
    // This reply has a shape, which shows that the text was no page of a proxy's.
    const references = schema && (await this.#json(`${path}/references`, referencesReply))
    if (!schema || !references) return null
    return {
      ...schema,
      references: references.map(({ name, groupId, artifactId, version }) => ({
        name,
        subject: artifactPath(groupId, artifactId),
        version,
      })),
    }
  }

  /** @param artifact a reference's subject, as `byId` gave it */
  version(artifact: string, version: number | string): Promise<RegistrySchema | null> {
    return this.#described(`/groups/${artifact}/versions/${encodeURIComponent(version)}/meta`)
  }

  /** Serializers name an artifact as Confluent's name a subject. */
  latest(subject: string): Promise<RegistrySchema | null> {
    return this.#described(`/groups/${artifactPath(null, subject)}/meta`)
  }

  /** Apicurio has no contexts. */
  async contextWith(): Promise<undefined> {}

  discardToken(): void {
    this.#client.discardToken()
  }

  async #described(path: string): Promise<RegistrySchema | null> {
    const version = await this.#json(path, versionReply)
    return version && this.byId('globalId', version.globalId)
  }

  #json<T>(path: string, shape: z.ZodType<T>): Promise<T | null> {
    return this.#client.read(path, (reply) => {
      if (!isFound(reply)) return null
      const parsed = shape.safeParse(jsonOf(reply.body))
      if (parsed.success) return parsed.data
      throw new SchemaUnavailableError("the reply is not Apicurio's; check schemaRegistry.url and flavor")
    })
  }
}

const artifactPath = (group: string | null | undefined, artifact: string) =>
  `${encodeURIComponent(group ?? 'default')}/artifacts/${encodeURIComponent(artifact)}`

function isFound({ status, body }: Reply): boolean {
  if (status === 200) return true
  if (status === 404 && notFoundReply.safeParse(jsonOf(body)).success) return false
  throw failureOf(status)
}

/** The reply does not say of what type the text is. */
function textIn({ body }: Reply): RegistrySchema {
  if (!body) throw tooLarge()
  const schema = new TextDecoder().decode(body)
  return { schema, schemaType: formatOfText(schema).toUpperCase() }
}
