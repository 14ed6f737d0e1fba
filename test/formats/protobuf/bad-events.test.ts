import { expect, it } from 'vitest'
import { protobuf } from '../../../src/formats/protobuf/protobuf.ts'
import { showLetter } from '../../../src/operations/letters/show.ts'
import { summarizeLetters } from '../../../src/operations/letters/summary.ts'
import { dlqLake, paste } from '../../operations/letters/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { land, raw } from '../avro/helpers.ts'
import { message, proto3, protoWriter, tag, varint } from './helpers.ts'

const ORDER = proto3(`message Order {
  string id = 1; int32 n = 2; repeated Item items = 3; Order inner = 4; map<string, bool> tags = 5;
  google.protobuf.Timestamp at = 6; google.type.Date day = 7; repeated Wide wide = 8;
  message Item { string sku = 1; }
  message Wide { ${Array.from({ length: 500 }, (_, at) => `int64 f${at} = ${at + 1};`).join(' ')} }
}`)

function nested(levels) {
  const heads = []
  for (let level = 0, size = 0; level < levels; level++)
    size += heads[heads.push(Buffer.concat([tag(4, 2), varint(size)])) - 1].length
  return Buffer.concat(heads.reverse())
}

const times = (count, bytes) => Buffer.alloc(count * bytes.length, bytes)

describeWithPython('a bad Protobuf event', () => {
  it('is one letter with its field and byte, and its neighbours land', async () => {
    const lake = await createLake()
    const write = protoWriter(lake, ORDER)
    // Each follows a prefix and an id of 6 and 3 bytes.
    const cases = [
      [raw(0x1a, 9, 1), 'MALFORMED_BODY items[] 9: message shop.Order.Item runs past the end of'],
      [{ 3: raw(0x0a, 5, 0x61) }, 'MALFORMED_BODY items[].sku 11: string runs past the end of its message'],
      [{ 3: { 1: raw(0xc3, 0x28) } }, 'MALFORMED_BODY items[].sku 11: string is not valid UTF-8'],
      [
        Buffer.concat([raw(0x10), times(10, raw(0xff)), raw(1)]),
        'MALFORMED_BODY n 9: int32 holds an integer that is too long',
      ],
      [{ 2: 2 ** 40 }, 'MALFORMED_BODY n 9: int32 holds an integer that is too long'],
      [{ 2: 'text' }, 'MALFORMED_BODY n 9: int32 has the wrong wire type'],
      [raw(0, 1), 'MALFORMED_BODY - 9: a field of shop.Order has an invalid tag'],
      [tag(9, 4), 'MALFORMED_BODY - 9: a field of shop.Order has an invalid tag'],
      [{ 5: { 1: 'k', 2: 2 } }, 'MALFORMED_BODY tags{} 14: boolean is neither 0 nor 1'],
      [{ 4: { 4: { 1: raw(0xff) } } }, 'MALFORMED_BODY inner.inner.id 13: string is not valid UTF-8'],
      [{ 1: 'again', 3: { 1: raw(0xff) } }, 'MALFORMED_BODY items[].sku 18: string is not valid UTF-8'],
      [{ 6: { 2: 1e9 } }, 'SCHEMA_MISMATCH at 9: message google.protobuf.Timestamp does not fit its timestamp column'],
      [{ 6: Buffer.concat([message({ 2: 2 ** 40 }), message({ 2: 1 })]) }, /^MALFORMED_BODY at.* is too long/],
      [{ 6: { 3: 1 } }, 'SCHEMA_MISMATCH at 9: message google.protobuf.Timestamp has a field that its type lacks'],
      [{ 7: { 1: 2023, 2: 2, 3: 29 } }, 'SCHEMA_MISMATCH day 9: message google.type.Date does not fit'],
      [nested(100_000), /^LIMIT_EXCEEDED (inner\.)+inner \d+: .* nests more than 1000 levels/],
      [times(1 << 20, tag(9, 3)), 'LIMIT_EXCEEDED - 9: a field of shop.Order nests more than 1000 levels'],
      [times(1 << 20, message({ 8: {} })), /^LIMIT_EXCEEDED wide\[\] \d+: .* has too many items/],
    ]
    const good = write({ 1: 'a' })
    const { rows, letters } = await land(
      lake,
      [...cases.flatMap(([bad]) => [good, write({ 1: 'b' }, bad)]), write(nested(900))],
      { columns: ['id', '_offset'] },
    )
    expect(rows).toHaveLength(cases.length + 1)
    const lines = letters.map(({ cause }) => `${cause.code} ${cause.path ?? '-'} ${cause.byte}: ${cause.message}`)
    expect(lines).toEqual(
      cases.map(([, line]) => (typeof line === 'string' ? expect.stringContaining(line) : expect.stringMatching(line))),
    )
  })

  it('takes time by its size, however it nests or repeats', async () => {
    const lake = await createLake()
    const many = Array.from({ length: 1500 }, (_, at) => `int32 f${at} = ${at + 4};`).join(' ')
    const write = protoWriter(
      lake,
      proto3(`message Top { E e = 1; } message E { string s = 1; oneof o { E inner = 2; bool b = 3; } ${many} }`),
    )
    const text = Buffer.alloc(16 << 20, 'x')
    const deep = [message({ 1: text })]
    for (let size = deep[0].length, level = 0; level < 900; level++) {
      deep.unshift(Buffer.concat([message({ 1: 's' }), tag(2, 2), varint(size)]))
      size += deep[0].length
    }
    const all = message(Object.fromEntries(Array.from({ length: 1500 }, (_, at) => [at + 4, 1])))
    const repeating = Buffer.concat([all, times(1 << 20, message({ 3: 1 }))])
    const started = process.cpuUsage().user
    lake.send([write({ 1: Buffer.concat(deep) }), write({ 1: repeating })])
    await lake.catchUp()
    expect(process.cpuUsage().user - started).toBeLessThan(5e6)
    expect(await lake.rows({ columns: ['_offset'] })).toHaveLength(2)
  })

  it('is shown as far as it can be read', async () => {
    const lake = await createLake()
    const write = protoWriter(lake, ORDER)
    const { letters } = await land(lake, [write({ 1: 'a', 3: { 1: 'x' }, 5: { 1: 'k' }, 9: 1 }, { 2: 'text' })])
    const { decoded } = await showLetter(lake.config(), letters[0].id)
    expect(decoded).toMatchObject({ schema: { name: 'message shop.Order' }, isWhole: false })
    expect(decoded.fields).toEqual([
      { path: 'id', value: '"a"', byte: 6 },
      { path: 'items[0].sku', value: '"x"', byte: 11 },
      { path: 'tags["k"]', value: 'false', byte: 14 },
      { path: '_unknown', value: '0x4801', byte: 19 },
    ])
  })
})

describeWithPython('the remedy', () => {
  async function remedyOf(lake) {
    await lake.catchUp()
    return (await summarizeLetters(lake.config())).groups[0].remedy
  }

  it.each(['other-format', undefined])(
    'lands the letter of a release that read only Avro, of the kind %s',
    async (kind) => {
      const lake = await dlqLake()
      const write = protoWriter(lake, ORDER)
      const cause = {
        code: 'MISSING_SCHEMA',
        kind,
        schemaId: `${write.id}`,
        message: 'the schema is PROTOBUF, not Avro',
      }
      const policy = `export default ({ deadLetters }) => ({
      handle: (event) => deadLetters.add(event, ${JSON.stringify(cause)}), sync: () => deadLetters.sync(), close() {},
    })`
      lake.json.datasets[0].failurePolicy = { module: lake.file('policy.mjs', policy) }
      lake.registry.intercept(() => ({ status: 200, body: { schema: '<schema/>', schemaType: 'XSD' } }))
      lake.send([write({ 1: 'a' })])
      const { advice, command } = await remedyOf(lake)
      lake.registry.intercept()
      expect(advice).toContain('Protobuf')
      expect((await paste(lake, `${command} --yes`)).out).toContain('1 landed')
      expect(await lake.ids()).toEqual(['a'])
    },
  )

  it('lands an event whose indexes could mean two messages, once the config names one', async () => {
    const lake = await dlqLake()
    const write = protoWriter(
      lake,
      proto3(
        'message Outer { map<string, string> m = 1; message A { string id = 1; } message B { string other = 1; } }',
      ),
    )
    lake.send([write.indexed([4, 0, 2], { 1: 'a' })])
    const { advice, command } = await remedyOf(lake)
    expect(advice).toContain('"message"')
    expect((await lake.letters())[0].cause.message).toContain('could mean any of shop.Outer.A, shop.Outer.B')
    lake.json.datasets[0].parser = { type: 'protobuf', message: 'A' }
    expect((await paste(lake, `${command} --yes`)).out).toContain('1 landed')
    expect(await lake.ids()).toEqual(['a'])
  })

  it.each(['\n', '\r\n', '\0\0'])('cuts off the padding %j', async (padding) => {
    const lake = await dlqLake()
    lake.send([protoWriter(lake, ORDER)({ 1: 'a', 2: 1 }, Buffer.from(padding))])
    expect((await paste(lake, `${(await remedyOf(lake)).command} --yes`)).out).toContain('1 landed')
    expect(await lake.ids()).toEqual(['a'])
  })

  it('asks for a .proto file for bytes of another schema', async () => {
    const lake = await dlqLake()
    lake.send([protoWriter(lake, ORDER)({ 1: 'a', 2: 'text' })])
    const { command } = await remedyOf(lake)
    lake.file('writer.proto', proto3('message Order { string id = 1; string n = 2; }'))
    expect((await paste(lake, `${command} --yes`)).out).toContain('1 landed')
  })

  it("converts a value in a transform, whose text uses the event's imports", async () => {
    const lake = await dlqLake()
    lake.registry.register('part', proto3('message Part { int32 n = 1; }'), [], 'PROTOBUF')
    const references = [{ name: 'part.proto', subject: 'part', version: 1 }]
    const text = (type) => proto3(`import "part.proto"; message K {} message E { ${type} n = 1; Part part = 2; }`)
    const send = (type, n) =>
      lake.send([protoWriter(lake, text(type), { references }).indexed([2, 2], { 1: n, 2: { 1: 3 } })])
    send('int32', 1)
    await lake.catchUp()
    send('string', '2')
    const { command, preparation } = await remedyOf(lake)
    const code = /export default .*\}\)(?=, where)/.exec(preparation)[0]
    lake.file(
      'mend.mjs',
      `const schema = ${JSON.stringify(text('int32'))}, convert = (value) => ({ ...value, n: Number(value.n) })\n${code}`,
    )
    expect((await paste(lake, `${command} --yes`)).out).toContain('1 landed')
    expect((await lake.rows())[1]).toMatchObject({ n: '2', part: { n: '3' } })
  })

  it('takes a .proto file with its imports as --writer-schema', async () => {
    const lake = await dlqLake()
    lake.send([message({ 1: 'a', 2: { 1: 5 } })])
    expect((await remedyOf(lake)).preparation).toContain('.proto')
    lake.file('part.proto', proto3('message Part { int32 n = 1; }'))
    lake.file('e.proto', proto3('import "part.proto"; message E { string id = 1; Part part = 2; }'))
    expect((await paste(lake, 'sluice dlq replay --writer-schema e.proto --yes')).out).toContain('1 landed')
    expect(await lake.rows()).toMatchObject([{ id: 'a', part: { n: '5' } }])
  })
})

it.each(['\r\n', '\r'])('reads a file whose lines end in %j as any other', (end) => {
  const lines = ['// Orders.', 'syntax = "proto3";', 'message Order {', '// Its id.', 'string id = 1;', '}']
  const [clean, other] = ['\n', end].map((each) => protobuf.parse(lines.join(each)))
  expect(other.fingerprint()).toBe(clean.fingerprint())
})

const fields = (count) => Array.from({ length: count }, (_, at) => `int32 f${at} = ${at + 1};`).join(' ')

it.each([
  ['no message', 'enum E { A = 0; }', 'declares no message'],
  ['a type that is not there', 'message A { b.B b = 1; }', 'shop.A.b has the type b.B'],
  ['a type that only another scope has', 'message A { C c = 1; } message B { message C {} }', 'has the type C'],
  ['a number twice', 'message A { int32 a = 1; int32 b = 1; }', 'duplicate id 1'],
  ['the number 0', 'message A { int32 a = 0; }', 'no valid number'],
  ['a cut', 'message A { int32 a', 'line 1'],
  ['a group in a oneof', 'message A { oneof o { group G = 1 {} } }', 'a group in a oneof'],
  ['too many fields', `message A { ${fields(90_000)} }`, 'over 10000 fields'],
  [
    'several vast messages',
    ['A', 'B'].map((name) => `message ${name} { ${fields(9000)} }`).join(''),
    'several have thousands',
  ],
  ['absurd nesting', 'message A { '.repeat(50_000), 'depth'],
])('refuses a schema with %s', (_, text, reason) => {
  expect(() => protobuf.parse(proto3(text))).toThrow(reason)
})
