import type { Compressor } from '../../core/codecs/compress.ts'
import { type Column, type Page, widthOf } from '../../engine/column.ts'
import type { Leaf } from '../../engine/tree.ts'

// Compressing costs more than decoding, and gains little on some columns. A page can take a shortcut instead: plain longs
// are compressed by the engine, and other pages are stored as they are. Now and then one page is done both ways, to see
// what the shortcut loses.

/** The shortcut is taken while it loses less than this share of a page's size. */
const SMALL_LOSS = 0.1
const PAGES_PER_SAMPLE = 48
/** And while all that is lost adds no more than this share to what the thread writes. */
const MOST_WASTE = 0.04
const MOST_ALLOWANCE = 4 << 20
/** Below these sizes, a page has too little to gain for the cost of calling a compressor. */
const TINY_BYTES = 128
const FEW_IDS_BYTES = 1024

/** What the last sample of a leaf's pages has shown. */
interface Sample {
  loss: number
  pagesLeft: number
}

const samples = { plain: new WeakMap<Leaf, Sample>(), ids: new WeakMap<Leaf, Sample>() }
let allowance = 0

function earn(compressed: Uint8Array): Uint8Array {
  allowance = Math.min(MOST_ALLOWANCE, allowance + compressed.length * MOST_WASTE)
  return compressed
}

export function compressDictionary(body: Uint8Array, { compress, store = compress }: Compressor): Uint8Array {
  return earn(body.length < TINY_BYTES ? store(body) : compress(body))
}

/** @param page the column's last */
export function compressPage(column: Column, page: Page, kind: 'plain' | 'ids', compressor: Compressor): Uint8Array {
  const { compress, store } = compressor
  const { body } = page
  const { leaf } = column
  const size = body.length
  if (!store) return compress(body)
  if (size < (kind === 'plain' ? TINY_BYTES : FEW_IDS_BYTES)) return earn(store(body))

  const hasLongs = kind === 'plain' && page.values > 0 && leaf.type !== 'double' && widthOf(leaf.type) === 8
  const shortcut = hasLongs && compressor.name === 'snappy' ? () => column.compressLongs(page) : undefined
  const sample = samples[kind].get(leaf)
  if (sample && sample.pagesLeft-- > 0) {
    const waste = sample.loss * size
    if (sample.loss >= SMALL_LOSS || waste > allowance) return earn(compress(body))
    allowance -= waste
    return earn(shortcut?.() ?? store(body))
  }
  const compressed = compress(body)
  const loss = ((shortcut?.().length ?? size) - compressed.length) / size
  samples[kind].set(leaf, { loss: Math.max(0, loss), pagesLeft: PAGES_PER_SAMPLE - 1 })
  return earn(compressed)
}
