export const PARTITIONS = 3

/**
 * Each topic has a format of events, and a dataset of another kind. `replicas` are brokers' ids.
 * Only `users` has unclean elections, and no transactions: one that lost its marker would have no outcome to check.
 */
export const TOPICS = {
  orders: { format: 'avro', records: ['Order'], replicas: [1, 2, 3] },
  clicks: { format: 'protobuf', records: ['Click', 'View'], replicas: [1, 2, 3] },
  users: { format: 'json', records: ['User'], replicas: [2, 3], isUnclean: true },
}

export const CURRENT = 'users_now'
