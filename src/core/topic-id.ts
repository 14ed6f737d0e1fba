/** The id of a topic whose broker gives none. It is Kafka's own, sixteen zero bytes, as its tools print it. */
export const NO_TOPIC_ID = 'A'.repeat(22)

/**
 * Whether two ids of one topic name may stand for the same topic. A cluster gains ids when it is upgraded, and loses
 * them behind an older proxy, so only two real ids can show that the topic was recreated.
 */
export const isSameTopic = (a: string, b: string) => a === b || a === NO_TOPIC_ID || b === NO_TOPIC_ID
