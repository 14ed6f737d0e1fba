import { below, hex, pick } from '../bench/workloads/values.mjs'
import { ENCODINGS } from './encodings.mjs'
import { TOPICS } from './topics.mjs'

/** An event's key begins with its kind, but for a user's. `judge.mjs` knows where each must end up. */
const KINDS = [...Array(94).fill('good'), 'tombstone', 'padded', 'early', 'broken', 'purged', 'dropped']

/** So many users change at a time, and each for as many events on average. */
const USERS = 10

/** The events of a campaign, and the schemas that they are written with. */
export class Events {
  /** Every schema by its id. */
  schemas = {}
  /** The ids that the registry denies for now. `early` events use them. */
  hidden = new Set()
  #writers = {}
  #early = {}
  #changes = 0

  constructor(registry, random) {
    this.registry = registry
    this.random = random
    for (const [topic, { records }] of Object.entries(TOPICS)) {
      this.#writers[topic] = records.map((name) => this.#register(topic, name, []))
      this.#hideOne(topic)
    }
  }

  /** Adds a writer with a new field, and lets the registry find the topic's hidden schema. */
  changeSchema(topic = pick(this.random, Object.keys(TOPICS)), type = pick(this.random, ['int', 'string'])) {
    const number = Object.keys(this.schemas).length
    const extra = { name: `extra_${number}`, number, type }
    const writer = this.#register(topic, pick(this.random, TOPICS[topic].records), [extra])
    this.#writers[topic].push(writer)
    this.hidden.delete(this.#early[topic].id)
    this.#hideOne(topic)
    return writer
  }

  /** Adds a writer whose values do not fit the column of another's field. */
  widen({ topic, name, extras }) {
    this.#writers[topic].push(this.#register(topic, name, [{ ...extras[0], type: 'wide' }]))
  }

  /** A user who has no more events coming, if there is one. */
  formerUser(random) {
    const count = Math.floor(this.#changes / USERS) - 2 * USERS
    return count > 0 ? `user ${below(random, count)}` : undefined
  }

  make(topic, id) {
    const { random } = this
    const isUser = topic === 'users'
    const kind = isUser && random() < 0.1 ? 'tombstone' : pick(random, KINDS)
    const writer = kind === 'early' ? this.#early[topic] : pick(random, this.#writers[topic].slice(-4))
    const whole = this.#encode(writer, id)
    const values = { good: whole, early: whole, tombstone: null, padded: Buffer.concat([whole, Buffer.from('\r\n')]) }
    const value = kind in values ? values[kind] : whole.subarray(0, 8)
    if (!isUser || (kind !== 'good' && kind !== 'tombstone')) return { key: `${kind} ${id}`, value }
    const user = Math.floor(this.#changes++ / USERS) + below(random, USERS)
    return { key: `user ${user}`, value, user }
  }

  #encode({ id: schemaId, topic, extras, encode }, id) {
    const { random } = this
    const tags = Array.from({ length: below(random, 3) }, () => hex(random, 8))
    const datum = { id, amount: below(random, 2 ** 40), tags }
    const wide = TOPICS[topic].format === 'json' ? 0.5 : 2 ** 40
    for (const { name, type } of extras)
      datum[name] = type === 'string' ? hex(random, 12) : below(random, 1000) + (type === 'wide' ? wide : 0)
    const prefix = Buffer.alloc(5)
    prefix.writeInt32BE(schemaId, 1)
    return Buffer.concat([prefix, encode(datum)])
  }

  #hideOne(topic) {
    this.#early[topic] = this.#register(topic, TOPICS[topic].records[0], [], 'early')
    this.hidden.add(this.#early[topic].id)
  }

  #register(topic, name, extras, subject = `${topic}-value`) {
    const { format } = TOPICS[topic]
    const { text, encode } = ENCODINGS[format]({ name, extras, note: `${Object.keys(this.schemas).length}` })
    const id = this.registry.register(subject, text, undefined, format.toUpperCase())
    this.schemas[id] = { format, name, text }
    return { id, topic, name, extras, encode }
  }
}
