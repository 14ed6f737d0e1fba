import { inContext } from '../formats/registry/registry-client.ts'
import { type RegistryState, refuse, type SchemaSubmission, type SubjectVersion } from './registry-state.ts'

/** The ways in which real registries differ. */
export interface RegistryBehaviour {
  auth?: { username: string; password: string } | { token: string }
  /** Serves schemas by GUID, and says under which subject it found an id, as only Confluent's newer versions do. */
  guids?: boolean
  /** Guards each subject as Redpanda does, which answers 403 also for an id that does not exist. */
  mayRead?: (subject: string) => boolean
}

const FORBIDDEN = 'Forbidden (missing required ACLs)'

/** The body of the reply. Throws `RegistryError`. */
export function route(
  state: RegistryState,
  { guids = false, mayRead }: RegistryBehaviour,
  { method, path }: { method: string; path: string },
  body: SchemaSubmission,
): unknown {
  const [, contextName, pathname, search] = /^(?:\/contexts\/(\.[^/]+))?([^?]*)(.*)/.exec(path) ?? []
  const query = new URLSearchParams(search)
  const qualified = (subject: string) => inContext(contextName && `:${contextName}:`, subject)
  const unrouted = () => refuse(404, 'HTTP 404 Not Found')
  const guarded = (subject: string) => (!mayRead || mayRead(subject) ? qualified(subject) : refuse(403, FORBIDDEN))
  const shown = ({ guid, ...entry }: SubjectVersion) => (guids ? { ...entry, guid } : entry)

  function schemaOf(uses: SubjectVersion[], namesSubject = false) {
    const use = mayRead ? (uses.find(({ subject }) => mayRead(subject)) ?? refuse(403, FORBIDDEN)) : uses[0]
    const { id: _, subject, version, ...schema } = shown(use ?? refuse(40403, 'Schema not found'))
    return namesSubject ? { subject, version, ...schema } : schema
  }

  function byId(id: number) {
    const subject = qualified(query.get('subject') ?? '')
    return id === (id | 0) ? schemaOf(state.usesOfId(id, subject), guids && subject !== '') : unrouted()
  }

  function register(subject: string) {
    const entry = state.register(guarded(subject), body)
    return guids ? entry : { id: entry.id }
  }

  const routes: [RegExp, (...parts: string[]) => unknown][] = [
    [/^GET \/$/, () => ({})],
    [/^GET \/schemas\/types$/, () => ['AVRO', 'JSON', 'PROTOBUF']],
    [/^GET \/schemas\/ids\/(-?\d+)$/, (id) => byId(Number(id))],
    [/^GET \/schemas\/guids\/([^/]+)$/, (guid) => (guids ? schemaOf(state.usesOfGuid(guid)) : unrouted())],
    [/^GET \/subjects$/, () => state.subjects().filter((subject) => mayRead?.(subject) ?? true)],
    [
      /^GET \/subjects\/([^/]+)\/versions$/,
      (subject) => state.versions(guarded(subject)).map(({ version }) => version),
    ],
    [
      /^GET \/subjects\/([^/]+)\/versions\/([^/]+)$/,
      (subject, version) => shown(state.version(guarded(subject), version, query.get('deleted') === 'true')),
    ],
    [/^POST \/subjects\/([^/]+)\/versions$/, register],
    [/^POST \/subjects\/([^/]+)$/, (subject) => shown(state.lookUp(guarded(subject), body))],
  ]
  for (const [pattern, handle] of routes) {
    const match = pattern.exec(`${method} ${pathname}`)
    if (match) return handle(...match.slice(1).map(decodeURIComponent))
  }
  return unrouted()
}
