import { setImmediate } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

let collect: ((options?: { type: 'minor' }) => void) | undefined

/**
 * Frees this thread's dead buffers. Left to itself, V8 lets several of any size pile up, and native libraries offer
 * no other way to free theirs. It takes a full collection, so it is only for buffers of tens of megabytes.
 */
export async function collectGarbage(): Promise<void> {
  // The caller's own references end first.
  await setImmediate()
  if (!collect) {
    setFlagsFromString('--expose-gc')
    collect = runInNewContext('gc') as NonNullable<typeof collect>
  }
  collect()
  // Another thread frees what was found, and the next collection, however small, waits for it.
  collect({ type: 'minor' })
  // A library's buffers are freed in the next turn of the event loop.
  await setImmediate()
}

const UNUSED_AFTER = 5000
const WORTH_COLLECTING = 4 << 20

/**
 * For memory that is kept for reuse. Returns a function to call at each use; when none has come for a while, `drop` lets
 * go of it and says how much it was. An idle process makes no garbage, and so would never collect that.
 */
export function whenUnused(drop: () => number): () => void {
  let timer: NodeJS.Timeout | undefined
  return () => {
    timer ??= setTimeout(() => {
      if (drop() >= WORTH_COLLECTING) void collectGarbage()
    }, UNUSED_AFTER).unref()
    timer.refresh()
  }
}
