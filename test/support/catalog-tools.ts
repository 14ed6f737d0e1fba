import { findKafkaTools } from '../../src/cli/demo/local-kafka.ts'

/** It needs the same as Kafka. */
export const hasCatalogTools = (await findKafkaTools()).found
