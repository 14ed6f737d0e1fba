import type { SourcePartition } from '../core/source.ts'

/** The partition as if nothing were written from its first event of this time on. */
export function cutAtTime(partition: SourcePartition, time: number): SourcePartition {
  const { topic, topicId } = partition
  return {
    topic,
    topicId,
    partition: partition.partition,
    range: () => partition.range(),
    writtenEnd: partition.writtenEnd?.bind(partition),
    offsetAt: (at) => partition.offsetAt(at),
    landed: (next) => partition.landed?.(next),
    divergence: partition.divergence?.bind(partition),
    read(from, leaderEpoch) {
      const reader = partition.read(from, leaderEpoch)
      let isCut = false
      let wake = (_: null) => {}
      const closed = new Promise<null>((resolve) => {
        wake = resolve
      })
      return {
        ready: reader.ready && (async () => void (await (isCut ? closed : reader.ready?.()))),
        async next() {
          const slice = await (isCut ? closed : reader.next())
          const count = slice?.timestamps.subarray(0, slice.count).findIndex((each) => each >= time) ?? -1
          if (!slice || count < 0) return slice
          isCut = true
          return { ...slice, count, nextOffset: slice.offsets[count] }
        },
        close() {
          wake(null)
          reader.close()
        },
      }
    },
  }
}
