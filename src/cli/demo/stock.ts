export const STOCK_TOPIC = 'stock'
const PRODUCTS = 200
const COUNTS = 3
/** Of so many products, one is discontinued. */
const DISCONTINUED_EVERY = 20

export interface StockChange {
  sku: string
  /** Null for a product that is discontinued. */
  units: number | null
}

/** Each product is counted a few times, and some are then discontinued. */
export const stockChanges = (): StockChange[] =>
  Array.from({ length: PRODUCTS }, (_, product) => {
    const counts = Array.from({ length: COUNTS }, (_, count) => 90 + (product % 7) - 25 * count)
    const ending = (product + 1) % DISCONTINUED_EVERY === 0 ? [null] : []
    return [...counts, ...ending].map((units) => ({ sku: `SKU-${1000 + product}`, units }))
  }).flat()

/** Plain JSON under the product's key, or a tombstone. */
export const stockEvent = ({ sku, units }: StockChange) => ({
  key: Buffer.from(sku),
  value: units === null ? null : Buffer.from(JSON.stringify({ sku, units, shelf: { aisle: Number(sku.at(-1)) } })),
})
