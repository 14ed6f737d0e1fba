import { defineConfig } from 'vitest/config'

const KAFKA_TESTS = 'test/**/*.kafka.test.ts'
const ICEBERG_TESTS = 'test/**/*.iceberg.test.ts'

export default defineConfig({
  test: {
    testTimeout: 60_000,
    hookTimeout: 600_000,
    // Several projects, so that a server starts only when a test that needs it is run.
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: [KAFKA_TESTS, ICEBERG_TESTS] } },
      { extends: true, test: { name: 'kafka', include: [KAFKA_TESTS], globalSetup: 'test/support/kafka-setup.ts' } },
      {
        extends: true,
        test: { name: 'iceberg', include: [ICEBERG_TESTS], globalSetup: 'test/support/catalog-setup.ts' },
      },
    ],
  },
})
