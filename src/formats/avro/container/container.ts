import { BLOCK_CODECS, type BlockCodec } from '../../../core/codecs/avro-blocks.ts'
import { OutputLimitError } from '../../../core/codecs/output-limit.ts'
import { messageOf } from '../../../core/errors.ts'
import type { Header } from '../../../core/event.ts'
import { LIMITS } from '../../../engine/limits.ts'
import {
  type Block,
  type Damage,
  damageAt,
  damageHeader,
  type OpenContainer,
  type Records,
  SCHEMA_HEADER,
  type Splitter,
} from '../../container.ts'
import { parseSchema } from '../parse-schema.ts'
import { takesNoBytes } from '../schema.ts'
import { Skipper } from '../skip.ts'
import { MAX_BLOCK_BYTES, readBlocks } from './blocks.ts'
import { readHeader } from './header.ts'

/** Opens Avro object container files. Those of one schema and codec share a splitter. */
export function containerOpener(): OpenContainer {
  const splitters = new Map<string, Promise<Splitter>>()
  return async (window) => {
    const { schema, codec, sync } = await readHeader(window)
    const key = JSON.stringify([codec, schema])
    const loading = splitters.get(key) ?? RecordSplitter.load(schema, codec)
    splitters.set(key, loading)
    return { blocks: readBlocks(window, sync), splitter: await loading }
  }
}

/** Splits blocks of one schema and codec into records. */
class RecordSplitter implements Splitter {
  private bounds = new Int32Array(0)

  private constructor(
    private readonly schema: string,
    private readonly codec: string,
    private readonly decompress: BlockCodec,
    private readonly skipper: Skipper,
    private readonly recordsAreEmpty: boolean,
  ) {}

  /** Throws if the schema or the codec cannot be used. */
  static async load(schema: string, codec: string): Promise<RecordSplitter> {
    const loadCodec = BLOCK_CODECS.get(codec)
    if (!loadCodec) {
      throw new Error(`its codec "${codec.slice(0, 40)}" is not one of ${[...BLOCK_CODECS.keys()].join(', ')}`)
    }
    const type = parseSchema(schema)
    return new RecordSplitter(schema, codec, await loadCodec(), new Skipper(type, false), takesNoBytes(type))
  }

  headers(damage?: Damage): Header[] {
    const schema = { key: SCHEMA_HEADER, value: Buffer.from(this.schema) }
    return damage ? [schema, { key: 'avro.codec', value: Buffer.from(this.codec) }, damageHeader(damage)] : [schema]
  }

  /** Unless the records fill the block exactly, no boundary in it can be trusted, so all of it is damaged. */
  async split({ position, count, data, damage }: Block): Promise<Records | Damage> {
    if (damage) return damage
    let bytes: Buffer
    try {
      bytes = data.length === 0 ? data : await this.decompress(data, MAX_BLOCK_BYTES)
    } catch (error) {
      return error instanceof OutputLimitError
        ? damageAt(position, error.message, 'LIMIT_EXCEEDED')
        : damageAt(position, `its ${this.codec} data cannot be read (${messageOf(error)})`)
    }
    if (this.recordsAreEmpty && count > LIMITS.emptyItems) {
      return damageAt(position, `it has more than ${LIMITS.emptyItems} empty records`, 'LIMIT_EXCEEDED')
    }
    try {
      const isExact = (this.recordsAreEmpty || count <= bytes.length) && this.findBounds(bytes, count)
      if (isExact) return { bytes, bounds: this.bounds }
      return damageAt(position, `its bytes are not the ${count} records that it declares`)
    } catch (error) {
      // The stack ran out.
      if (error instanceof RangeError) return damageAt(position, 'a record in it nests too deeply', 'LIMIT_EXCEEDED')
      throw error
    }
  }

  private findBounds(bytes: Buffer, count: number): boolean {
    if (this.bounds.length <= count) this.bounds = new Int32Array(count + 1024)
    return this.skipper.fills(bytes, this.bounds.subarray(1, count + 1))
  }
}
