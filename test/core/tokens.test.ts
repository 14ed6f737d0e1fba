import { afterEach, beforeEach, expect, it, vi } from 'vitest'
import { systemClock } from '../../src/core/clock.ts'
import { TokenCache } from '../../src/core/tokens.ts'

beforeEach(() => void vi.useFakeTimers({ now: 0 }))
afterEach(() => void vi.useRealTimers())

function counting() {
  const provider = vi.fn(() => ({ value: `t${provider.mock.calls.length}`, expiresAt: Date.now() + 100_000 }))
  return { provider, tokens: new TokenCache(provider, { ...systemClock, now: () => Date.now() }) }
}

it('shares a token until three quarters of its life have passed', async () => {
  const { tokens } = counting()
  expect(await Promise.all([tokens.get(), tokens.get()])).toEqual(['t1', 't1'])
  expect(vi.getTimerCount()).toBe(0)
  vi.setSystemTime(74_999)
  expect(await tokens.get()).toBe('t1')
  vi.setSystemTime(75_000)
  expect(await tokens.get()).toBe('t2')
})

it('keeps a token that is still valid while the provider fails', async () => {
  const { provider, tokens } = counting()
  await tokens.get()
  provider.mockRejectedValue(new Error('down'))
  vi.setSystemTime(99_500)
  expect(await tokens.get()).toBe('t1')
  vi.setSystemTime(100_000)
  await expect(tokens.get()).rejects.toThrow('cannot get a token: down')
  expect(provider).toHaveBeenCalledTimes(2)
})

it('replaces a refused token, at most once a second', async () => {
  const { tokens } = counting()
  tokens.discard(await tokens.get())
  expect(await tokens.get()).toBe('t1')
  vi.setSystemTime(1000)
  expect(await tokens.get()).toBe('t2')
})

it('gives up on a provider that never answers', async () => {
  const { provider, tokens } = counting()
  provider.mockReturnValue(new Promise(() => {}))
  await Promise.all([expect(tokens.get()).rejects.toThrow(/none came/), vi.runAllTimersAsync()])
})

it.each(['secret', { value: 'secret\x01more=1' }])('refuses %j without quoting it', async (given) => {
  const { provider, tokens } = counting()
  provider.mockReturnValue(given)
  await expect(tokens.get()).rejects.toThrow(/^(?!.*secret).*a token must be/)
})
