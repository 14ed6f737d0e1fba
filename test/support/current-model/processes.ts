import { AsyncLocalStorage } from 'node:async_hooks'
import { onTestFinished, vi } from 'vitest'
import { systemClock } from '../../../src/core/clock.ts'
import { HttpClient } from '../../../src/core/http.ts'
import { LocalStore } from '../../../src/store/local.ts'
import { InjectedFault } from '../faulty-store.ts'

/** Longer than any lease, so that nobody waits for the dead. */
const TIME_AFTER_KILL = 61_000

const running = new AsyncLocalStorage<Process>()
let skippedTime = 0

/** Work that stands for a process. Once it is killed, nothing more of it reaches a store or a catalog. */
export class Process {
  readonly done: Promise<void>
  isKilled = false
  hasEnded = false
  /** What it has failed with while it lived. */
  failure: unknown
  private readonly stopping = new AbortController()

  /** @param lifetime how many times it may begin or end a write */
  constructor(
    work: (signal: AbortSignal) => Promise<unknown>,
    private lifetime = Infinity,
  ) {
    this.done = running
      .run(this, () => work(this.stopping.signal))
      .catch((error) => {
        if (!this.isKilled) this.failure = error
      })
      .then(() => {
        this.hasEnded = true
      })
  }

  stop(): Promise<void> {
    this.stopping.abort()
    return this.done
  }

  step(isWrite: boolean): void {
    if (isWrite && this.lifetime-- === 0) {
      this.isKilled = true
      skippedTime += TIME_AFTER_KILL
      this.stopping.abort()
    }
    if (this.isKilled) throw new InjectedFault('the process is killed')
  }
}

/** Until the test ends, each request goes through its process. */
export function useProcesses(): void {
  const guard = (owner: object, name: string, isWrite: (...args) => boolean) => {
    const real = owner[name]
    owner[name] = async function (...args) {
      running.getStore()?.step(isWrite(...args))
      const result = await real.apply(this, args)
      if (name === 'upload') guard(result, 'finish', () => true)
      running.getStore()?.step(isWrite(...args))
      return result
    }
    return () => Object.assign(owner, { [name]: real })
  }
  const undo = [
    ...['get', 'getRange', 'list', 'listFolders', 'upload'].map((name) =>
      guard(LocalStore.prototype, name, () => false),
    ),
    ...['put', 'putIfAbsent', 'delete'].map((name) => guard(LocalStore.prototype, name, () => true)),
    guard(HttpClient.prototype, 'send', (method) => method !== 'GET'),
  ]
  const clock = vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + skippedTime)
  onTestFinished(() => {
    for (const each of undo) each()
    clock.mockRestore()
    skippedTime = 0
  })
}
