import { createHash } from 'node:crypto'

/** The prefix, such as `:.eu:`, of a subject in another context than the default one. */
const contextOf = (subject) => /^:\.[^:]*:/.exec(subject)?.[0]

export const inContext = (context, subject) => (contextOf(subject) ? subject : `${context ?? ''}${subject}`)

/** Confluent's error codes start with their HTTP status. */
export class RegistryError extends Error {
  constructor(code, message) {
    super(message)
    this.code = code
    this.status = Number(`${code}`.slice(0, 3))
  }
}

/**
 * What a schema registry holds, and how Confluent's finds it. Each context counts its own ids from 1. It checks no
 * compatibility, so that tests can register any sequence of schemas.
 */
export class RegistryState {
  /** The default context is `undefined`. */
  #contexts = new Map([[undefined, { ids: new Map(), uses: [] }]])
  #subjects = new Map()
  #softDeleted = new Set()

  register(subject, submission) {
    const content = normalise(submission)
    const contextName = contextOf(subject)
    for (const reference of content.references ?? []) {
      if (!this.#subjects.get(inContext(contextName, reference.subject))?.[reference.version - 1]) {
        throw new RegistryError(42201, `Invalid schema: no version ${reference.version} of ${reference.subject}`)
      }
    }
    const guid = guidOf(content)
    const versions = this.#subjects.get(subject) ?? []
    const existing = versions.find((each) => each.guid === guid)
    if (existing) return existing
    const context = this.#contexts.get(contextName) ?? { ids: new Map(), uses: [] }
    const id = context.ids.get(guid) ?? context.uses.push([])
    const entry = { subject, version: versions.length + 1, id, guid, ...content }
    context.ids.set(guid, id)
    context.uses[id - 1].push(entry)
    versions.push(entry)
    this.#contexts.set(contextName, context)
    this.#subjects.set(subject, versions)
    return entry
  }

  softDelete(subject) {
    this.#softDeleted.add(subject)
  }

  /** Where an id is registered: under the subject, in the first context that has both; or else in the default context. */
  usesOfId(id, subject = '') {
    const usesIn = (context) => this.#contexts.get(context)?.uses[id - 1] ?? []
    for (const name of this.#meaningsOf(subject)) {
      const uses = usesIn(contextOf(name)).filter((use) => use.subject === name || contextOf(name) === subject)
      if (uses.length > 0) return uses
    }
    return contextOf(subject) ? [] : usesIn(undefined)
  }

  usesOfGuid(guid) {
    return [...this.#contexts.values()].flatMap(({ ids, uses }) => uses[(ids.get(guid) ?? 0) - 1] ?? [])
  }

  subjects() {
    return [...this.#subjects.keys()].filter((subject) => !this.#softDeleted.has(subject))
  }

  versions(subject, withDeleted = false) {
    const name = this.#meaningsOf(subject).find(
      (name) => this.#subjects.has(name) && (withDeleted || !this.#softDeleted.has(name)),
    )
    return this.#subjects.get(name ?? '') ?? refuse(40401, `Subject '${subject}' not found.`)
  }

  version(subject, name, withDeleted = false) {
    if (!/^(latest|-1|[1-9]\d*)$/.test(name))
      refuse(42202, `The specified version '${name}' is not a valid version id.`)
    const versions = this.versions(subject, withDeleted)
    const version = name === 'latest' || name === '-1' ? versions.length : Number(name)
    return versions[version - 1] ?? refuse(40402, `Version ${version} not found.`)
  }

  lookUp(subject, submission) {
    const guid = guidOf(normalise(submission))
    return this.versions(subject).find((entry) => entry.guid === guid) ?? refuse(40403, 'Schema not found')
  }

  /** A subject without a context is looked for in each, the default one first. */
  #meaningsOf(subject) {
    return [...this.#contexts.keys()].map((context) => inContext(context, subject))
  }
}

export function refuse(code, message) {
  throw new RegistryError(code, message)
}

/** The type is left out for Avro, as Confluent's registry does. */
function normalise({ schema, schemaType, references }) {
  const content = { schema, references: references?.length ? references : undefined }
  if (schemaType && schemaType !== 'AVRO') return { ...content, schemaType }
  try {
    JSON.parse(schema)
  } catch {
    refuse(42201, 'Invalid schema')
  }
  // The text stays as given: parsing and printing it would round a default beyond 2^53.
  return content
}

function guidOf(content) {
  const meaning = content.schemaType ? content : { ...content, schema: JSON.parse(content.schema) }
  const hex = createHash('md5').update(JSON.stringify(meaning)).digest('hex')
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}
