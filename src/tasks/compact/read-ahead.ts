import type { Store } from '../../store/store.ts'
import type { SmallFile } from './plan.ts'

const FILES_AHEAD = 16
const BYTES_AHEAD = 16 << 20

/** The files in order, with a few requests under way so that the store's latency is not paid for each. */
export async function* readAhead(store: Store, files: SmallFile[]): AsyncIterable<[SmallFile, Buffer | null]> {
  const reads: Promise<Buffer | null>[] = []
  let next = 0
  let bytes = 0
  for (const file of files) {
    const hasRoom = () => reads.length < FILES_AHEAD && bytes + files[next].size <= BYTES_AHEAD
    while (reads.length === 0 || (next < files.length && hasRoom())) {
      const read = store.get(files[next].path)
      // Its failure is met when its turn comes, if it does.
      read.catch(() => {})
      reads.push(read)
      bytes += files[next++].size
    }
    yield [file, await (reads.shift() as Promise<Buffer | null>)]
    bytes -= file.size
  }
}
