import { defineConfig } from 'vitest/config'

// Postgres and Debezium are large downloads, so these checks stay outside `npm test`. Each step builds on the last.
export default defineConfig({
  test: {
    include: ['test/debezium/*.debezium.ts'],
    testTimeout: 600_000,
    hookTimeout: 1_200_000,
    bail: 1,
    fileParallelism: false,
  },
})
