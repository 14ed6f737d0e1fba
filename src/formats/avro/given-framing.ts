import type { Slice } from '../../core/slice.ts'
import { isFileTopic } from '../../core/source.ts'
import type { StoredLetter } from '../../letters/stored-letter.ts'
import type { Framing, FramingStop } from '../frame.ts'
import { AvroFraming } from './avro-framing.ts'
import { SchemaCache } from './schema-cache.ts'
import { type Skip, skipperFor } from './skip.ts'
import { beginEvent } from './wire.ts'
import { NOTHING, WriterSchema } from './writer-schema.ts'

export const lacksSchema = ({ fault }: StoredLetter) => fault.code === 'MISSING_SCHEMA' || fault.schemaId === undefined

/** Answers every name of a schema with the same one. */
class OneSchema extends SchemaCache {
  constructor(private readonly schema: WriterSchema) {
    super()
  }

  override get = () => this.schema
  override literal = () => this.schema
}

/** Reads every value with a schema that a person has named: after its prefix if it has one, else as a bare datum. */
export class GivenFraming implements Framing {
  /** Whether the event at an index has never named a schema that exists, so that its prefix may be none. */
  lacksSchema = (_index: number) => false
  private readonly inner: AvroFraming
  private readonly skip: Skip

  /** @param isBare whether the dataset's events have no prefix */
  constructor(
    private readonly schema: WriterSchema,
    isBare: boolean,
  ) {
    this.inner = new AvroFraming(new OneSchema(schema), 'value', isBare ? schema : undefined)
    this.skip = skipperFor(schema.type)
  }

  get frame() {
    return this.inner.frame
  }

  locate(slice: Slice, index: number): WriterSchema | FramingStop {
    const found = this.inner.locate(slice, index)
    // A file's damaged block stays a failure, whatever its bytes might pass for.
    if (found === NOTHING || isFileTopic(slice.topic)) return found
    const { frame } = this
    const { origin, start } = frame
    // A bare datum may well begin with the bytes of a prefix.
    const isBare =
      !(found instanceof WriterSchema) ||
      (start > origin && this.fits(origin) && !this.fits(start) && this.lacksSchema(index))
    if (isBare) frame.start = origin
    return this.schema
  }

  private fits(start: number): boolean {
    const { bytes, end } = this.frame
    beginEvent()
    return this.skip(bytes, start, end, 0) === end
  }
}
