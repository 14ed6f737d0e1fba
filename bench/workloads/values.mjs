// A value is `{ type, make }`: an Avro type, and a function from an event's context to a datum of that type.
// The context holds `random`, the event's `index` and its `time` in milliseconds.

/** Gives a seeded function of numbers in [0, 1), by the sfc32 algorithm. */
export function seeded(seed) {
  const state = Uint32Array.of(0x9e3779b9, 0x243f6a88, seed, 1)
  const random = () => {
    const result = (state[0] + state[1] + state[3]++) >>> 0
    state[0] = state[1] ^ (state[1] >>> 9)
    state[1] = state[2] + (state[2] << 3)
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + result
    return result / 2 ** 32
  }
  for (let round = 0; round < 16; round++) random()
  return random
}

export const below = (random, count) => Math.floor(random() * count)
export const between = (random, low, high) => low + below(random, high - low + 1)
export const pick = (random, items) => items[below(random, items.length)]

/** A rank below `count` with Zipf's long tail: each tenfold range of ranks is drawn equally often. */
export const rank = (random, count) => Math.floor((count + 1) ** random()) - 1
export const popular = (random, items) => items[rank(random, items.length)]

const HEX = Array.from({ length: 65536 }, (_, number) => number.toString(16).padStart(4, '0'))

export function hex(random, digits) {
  let text = ''
  for (let length = 0; length < digits; length += 4) text += pick(random, HEX)
  return text
}

function lazyList(seed, count, build) {
  let items
  return () => {
    if (items) return items
    const random = seeded(seed)
    items = Array.from({ length: count }, (_, index) => build(random, index))
    return items
  }
}

/** Gives a function that draws words of a made-up language, common ones more often. */
export function language(letters, shortest, longest) {
  const alphabet = [...letters]
  const words = lazyList(alphabet.length, 20_000, (random) =>
    Array.from({ length: between(random, shortest, longest) }, () => pick(random, alphabet)).join(''),
  )
  return (random) => popular(random, words())
}

export const word = language('aaabcddeeeefghhiiiklllmnnnooopprrrssstttuuvwy', 3, 9)

export function sentence(random, words, draw = word) {
  let text = draw(random)
  for (let count = 1; count < words; count++) text += ` ${draw(random)}`
  return text
}

export const value = (type, make) => ({ type, make })
export const string = (build) => value('string', ({ random }) => build(random))
export const text = (fewest, most, draw) => string((random) => sentence(random, between(random, fewest, most), draw))
export const uuid = string((r) => `${hex(r, 8)}-${hex(r, 4)}-${hex(r, 4)}-${hex(r, 4)}-${hex(r, 12)}`)
export const boolean = (share) => value('boolean', ({ random }) => random() < share)
export const int = (count) => value('int', ({ random }) => rank(random, count))
export const double = value('double', ({ random }) => random() * 360 - 180)
export const money = value('double', ({ random }) => (99 + rank(random, 100_000)) / 100)

/** Ids from a large range, of which `count` occur, some far more often than others. */
export const id = (count) => value('long', ({ random }) => 1e9 + ((rank(random, count) * 2_654_435_761) % 2 ** 32))

/** Strings from a fixed set, some far more often than others unless `draw` is `pick`. */
export function pooled(count, build, draw = popular) {
  const items = lazyList(count, count, build)
  return string((random) => draw(random, items()))
}

/** Mostly a moment before the event was sent; one in a hundred comes up to three hours late. */
export const eventTime = value(
  { type: 'long', logicalType: 'timestamp-millis' },
  ({ random, time }) => time - below(random, random() < 0.01 ? 3 * 3_600_000 : 2000),
)

export const decimal = (precision, scale) =>
  value({ type: 'bytes', logicalType: 'decimal', precision, scale }, ({ random }) => {
    const unscaled = 99 + rank(random, 1_000_000)
    const bytes = Buffer.alloc(unscaled < 0x8000 ? 2 : 3)
    bytes.writeIntBE(unscaled, 0, bytes.length)
    return bytes
  })

export const enumeration = (name, symbols) =>
  value({ type: 'enum', name, symbols }, ({ random }) => popular(random, symbols))

export const nullable = (share, inner) =>
  value(['null', inner.type], (context) => (context.random() < share ? inner.make(context) : null))

export const array = (fewest, most, item) =>
  value({ type: 'array', items: item.type }, (context) => {
    const items = []
    for (let left = between(context.random, fewest, most); left > 0; left--) items.push(item.make(context))
    return items
  })

export function record(name, members) {
  const entries = Object.entries(members)
  const fields = entries.map(([name, { type }]) => ({ name, type, ...(type[0] === 'null' && { default: null }) }))
  // One object literal is several times quicker than a loop over the fields, which is most of the loading time.
  const properties = entries.map(([name], index) => `${name}: members[${index}].make(context)`)
  const make = new Function('members', `return (context) => ({ ${properties} })`)(Object.values(members))
  return value({ type: 'record', name, fields }, make)
}
