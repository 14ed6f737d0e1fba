import { StoreError } from '../../src/core/errors.ts'
import { type ReserveUse, type Store, type Upload, withReserve } from '../../src/store/store.ts'

/** `fail`: nothing happens. `lose`: it happens and the reply is lost. `late`: it fails now and happens afterwards. */
export type Fault = 'fail' | 'lose' | 'late'

export interface Operation {
  name: 'get' | 'put' | 'putIfAbsent' | 'upload' | 'write' | 'finish' | 'list' | 'delete'
  /** From the root of the outermost faulty store. */
  path: string
  /** How many operations came before this one. */
  index: number
}

/** Picks an operation's fault, if any. It may also wait, to hold the operation back. */
export type FaultPlan = (operation: Operation) => Fault | undefined | Promise<Fault | undefined>

export class InjectedFault extends StoreError {}

export function randomFaults(random: () => number, rate: number): FaultPlan {
  return () => (random() < rate ? (['fail', 'lose', 'late'] as const)[Math.floor(random() * 3)] : undefined)
}

/** Gives the faults, in order, to the operations that match; later ones succeed. */
export function scriptedFaults(faults: (Fault | undefined)[], matches = (_: Operation) => true): FaultPlan {
  const remaining = [...faults]
  return (operation) => (matches(operation) ? remaining.shift() : undefined)
}

export class FaultyStore implements Store {
  private readonly inner: Store
  private prefix = ''
  private shared: { plan: FaultPlan; lateBy: () => number; count: number; late: { due: number; run(): unknown }[] }

  /** A late write happens after `lateBy()` further operations, or at `settle`. */
  constructor(inner: Store, plan: FaultPlan = () => undefined, lateBy = () => 3) {
    this.inner = inner
    this.shared = { plan, lateBy, count: 0, late: [] }
  }

  get url() {
    return this.inner.url
  }

  get operations() {
    return this.shared.count
  }

  set plan(plan: FaultPlan) {
    this.shared.plan = plan
  }

  /** Performs the late writes that are still outstanding. */
  settle() {
    return this.performLate(Infinity)
  }

  get(path: string) {
    return this.perform('get', path, () => this.inner.get(path))
  }

  getRange(path: string, start: number, end: number) {
    return this.perform('get', path, () => this.inner.getRange(path, start, end))
  }

  put(path: string, chunks: readonly Uint8Array[]) {
    const copy = Buffer.concat(chunks)
    return this.perform('put', path, () => this.inner.put(path, [copy]))
  }

  putIfAbsent(path: string, bytes: Uint8Array) {
    const copy = Buffer.from(bytes)
    return this.perform('putIfAbsent', path, () => this.inner.putIfAbsent(path, copy))
  }

  async upload(path: string): Promise<Upload> {
    await this.perform('upload', path, async () => {})
    const upload = await this.inner.upload(path)
    return {
      write: (chunks) => {
        const copy = Buffer.concat(chunks)
        return this.perform('write', path, () => upload.write([copy]))
      },
      finish: () => this.perform('finish', path, () => upload.finish()),
      abort: () => upload.abort(),
    }
  }

  list(folder: string, after?: string) {
    return this.perform('list', folder, () => this.inner.list(folder, after))
  }

  async *listPages(folder: string) {
    await this.perform('list', folder, async () => {})
    yield* this.inner.listPages(folder)
  }

  listFolders(folder: string) {
    return this.perform('list', folder, () => this.inner.listFolders(folder))
  }

  delete(path: string) {
    return this.perform('delete', path, () => this.inner.delete(path))
  }

  probe() {
    return this.inner.probe()
  }

  child(folder: string): FaultyStore {
    return this.over(this.inner.child(folder), `${this.prefix}${folder}/`)
  }

  withReserve(use: ReserveUse): FaultyStore {
    return this.over(withReserve(this.inner, use), this.prefix)
  }

  private over(inner: Store, prefix: string): FaultyStore {
    return Object.assign(new FaultyStore(inner), { shared: this.shared, prefix })
  }

  /** Any request can pass for one of the store's. */
  async perform<T>(name: Operation['name'], path: string, run: () => Promise<T>): Promise<T> {
    const index = this.shared.count++
    await this.performLate(index)
    const fault = await this.shared.plan({ name, path: this.prefix + path, index })
    if (!fault) return run()
    if (fault === 'lose') await run()
    if (fault === 'late') this.shared.late.push({ due: index + this.shared.lateBy(), run })
    throw new InjectedFault(`injected fault (${fault}) in ${name} of ${this.prefix}${path}`)
  }

  private async performLate(now: number) {
    const due = this.shared.late.filter((write) => write.due < now || now === Infinity)
    this.shared.late = this.shared.late.filter((write) => !due.includes(write))
    // Nobody waits for the reply, so nobody hears of a failure.
    for (const write of due) await Promise.allSettled([write.run()])
  }
}
