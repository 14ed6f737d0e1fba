import { readValues } from '../rows/leaf-reader.ts'
import type { LeafValues } from '../rows/leaf-values.ts'
import { mix } from './key-set.ts'
import type { EventReader } from './log-search.ts'
import type { Projection } from './projection.ts'

/** A checksum for each of some keys, into which the values of rows are folded. Those of two equal rows cancel out. */
export class Digests {
  readonly sums: Int32Array

  constructor(
    private readonly reader: EventReader,
    private readonly projection: Projection,
    keys: number,
  ) {
    this.sums = new Int32Array(keys)
  }

  /** Folds in these leaves of each event's row, under the key that stands at the same place. */
  async fold(events: Int32Array, keys: ArrayLike<number>, leaves: number[]): Promise<void> {
    const { projection, sums } = this
    for (const { group, kept, places } of this.reader.selectionsOf(events)) {
      const input = await projection.fetch(group, leaves, kept)
      for (const leaf of leaves) {
        const values = await group.of.read(group, async () => readValues(input, leaf, projection.leaves[leaf]))
        const hashes = hashRows(values, kept.length, leaf + 1)
        for (let at = 0; at < places.length; at++) sums[keys[places[at]]] ^= hashes[at]
      }
    }
  }
}

/** Nulls add nothing, as a table may not have a new column yet. */
function hashRows(values: LeafValues, rows: number, seed: number): Int32Array {
  const { starts, reps, view } = values
  const hashes = new Int32Array(rows)
  for (let entry = 0, row = -1, first = 0; entry < starts.length; entry++) {
    if (!reps || reps[entry] === 0) {
      row++
      first = entry
    }
    const start = starts[entry]
    if (start < 0) continue
    const length = values.lengthAt(entry)
    let hash = mix(mix(seed, entry - first), length)
    for (let at = 0; at + 4 <= length; at += 4) hash = mix(hash, view.getInt32(start + at, true))
    for (let at = length & ~3; at < length; at++) hash = mix(hash, view.getUint8(start + at))
    hashes[row] ^= mix(hash, seed)
  }
  return hashes
}
