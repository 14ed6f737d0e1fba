import { expect, it } from 'vitest'
import { problemOf, SluiceError } from '../../src/core/errors.ts'

it.each([
  ['INTERNAL', true],
  ['POLICY_FAILED', true],
  ['SCHEMA_UNAVAILABLE', true],
  ['TRANSFORM_FAILED', true],
  ['INVALID_CONFIG', false],
  ['STORE_FAILED', false],
] as const)('%s shows the stack of a TypeError that caused it: %s', (code, isShown) => {
  const cause = new TypeError('the data is not UTF-8')
  expect(problemOf(new SluiceError(code, 'it failed', { cause })).stack).toBe(isShown ? cause.stack : undefined)
})
