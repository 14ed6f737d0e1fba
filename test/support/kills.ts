import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished } from 'vitest'
import { badWeather, SLOW_DOWN } from './clouds.ts'
import { uniqueName } from './kafka.ts'

/** A killed process's last request is dropped, or takes effect when its successor may be at work already. */
const LAST_WORDS = [SLOW_DOWN, { reply: 'late', delay: 700 }]

/**
 * Runs the command in bad weather again and again, killing it as it sends each kind of write: first so that the write
 * is dropped, then so that it lands late. Then lets it finish, and returns its exit status.
 */
export async function runWithKills(lake, proxy, words, fatalWrites, weather = badWeather()) {
  async function run(isFatal = () => false, fault = undefined) {
    // A new group need not wait for the dead member's session to end.
    if (lake.json.kafka) lake.json.kafka.groupId = uniqueName()
    const args = ['dist/cli/main.js', '-c', lake.file('sluice.json', lake.json), ...words.split(' ')]
    const child = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'pipe'] })
    onTestFinished(() => void child.kill('SIGKILL'))
    const requests = []
    proxy.plan = (request) => {
      requests.push(request)
      if (!isFatal(request, requests)) return weather(request)
      request.once('end', () => child.kill('SIGKILL'))
      return fault
    }
    const [[status, signal], log] = await Promise.all([once(child, 'close'), child.stderr.toArray()])
    return { ending: signal ?? status, log: log.join('') }
  }
  for (const isFatal of fatalWrites) {
    for (const fault of LAST_WORDS) {
      const { ending, log } = await run(isFatal, fault)
      expect(ending, log).toBe('SIGKILL')
    }
  }
  const result = await run()
  await proxy.settle()
  expect(weather.injected).toBeGreaterThan(5)
  proxy.plan = () => undefined
  return result
}
