import { describe, expect, it } from 'vitest'
import { parseSchema } from '../../src/formats/formats.ts'
import { schemaOfText } from '../../src/formats/schema-text.ts'
import { logical, record } from './avro/helpers.ts'
import { proto3 } from './protobuf/helpers.ts'

describe.each([
  ['Avro', JSON.stringify(record('Order', { at: logical('long', 'timestamp-millis') }))],
  ['Protobuf', proto3('message Order { google.protobuf.Timestamp at = 1; }')],
])('a time in JSON that is encoded as %s', (_, text) => {
  const encode = (at) => parseSchema(schemaOfText(text)).encodeJson({ at })

  it('is the same instant at any offset', () => {
    expect(encode('2024-02-29T23:30:00.5-01:00')).toEqual(encode('2024-03-01T00:30:00.500Z'))
    expect(encode('2024-03-01T00:30:00.501Z')).not.toEqual(encode('2024-03-01T00:30:00.500Z'))
  })

  it.each(['2025-02-29T00:00:00Z', '2025-04-31T00:00:00Z', '2025-01-01T00:00:00+99:00'])('is refused as %s', (at) => {
    expect(() => encode(at)).toThrow('is not a valid')
  })
})
