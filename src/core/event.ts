export interface Header {
  key: string
  /** The key's bytes, present only when `key` is lossy: they are not valid UTF-8, or too many for a name. */
  rawKey?: Buffer
  value: Buffer | null
}

/** One event as policies and parsers see it. It owns its bytes, so it may be kept. */
export interface Event {
  topic: string
  partition: number
  offset: bigint
  /** Counts the unbroken runs in which the partition has been read; 0 until its offsets are set anew. */
  epoch: number
  /** Milliseconds since 1970, or null where the source gave none. */
  timestamp: number | null
  key: Buffer | null
  value: Buffer | null
  /** The first 100,000. */
  headers: Header[]
  /** Any further ones, in Kafka's record encoding with their count first. A dead letter keeps them too. */
  moreHeaders?: Buffer
}

/** Names an event by its position, as in `orders/0/41`, or `orders/0/41@1` in a later epoch. */
export function eventId({ topic, partition, offset, epoch }: Pick<Event, 'topic' | 'partition' | 'offset' | 'epoch'>) {
  return `${topic}/${partition}/${offset}${epoch === 0 ? '' : `@${epoch}`}`
}
