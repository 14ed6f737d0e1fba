import { type Codec, type Decompressor, loadDecompressor } from '../../core/codecs/decompress.ts'
import { OutputLimitError } from '../../core/codecs/output-limit.ts'
import { messageOf } from '../../core/errors.ts'
import { BatchFault, LARGEST_BATCH, tooLarge } from './batch-faults.ts'

/** By their number in a batch's attributes. */
const CODECS: (Codec | undefined)[] = [undefined, 'gzip', 'snappy', 'lz4', 'zstd']
const decompressors: Decompressor[] = []

/** Loads the codecs whose bits are set. */
export async function loadCodecs(bits: number): Promise<void> {
  for (const [number, codec] of CODECS.entries()) {
    if (codec && bits & (1 << number)) decompressors[number] ??= await loadDecompressor(codec)
  }
}

export function decompressRecords(codec: number, bytes: Buffer): Buffer {
  if (!CODECS[codec]) throw new BatchFault(`its compression codec, ${codec}, is unknown`)
  try {
    return decompressors[codec](bytes, LARGEST_BATCH)
  } catch (error) {
    if (error instanceof OutputLimitError) throw tooLarge()
    throw new BatchFault(`its ${CODECS[codec]} data cannot be decompressed: ${messageOf(error)}`)
  }
}
