import { SluiceError, when } from '../core/errors.ts'
import type { Change, Table } from './table.ts'

/** One part of a commit, such as rows, dead letters or offsets. */
export interface Pending {
  /** Makes its files durable, and says what the commit must hold for it. */
  prepare(): Change | Promise<Change>
  /** Follows the commit, if that has landed. */
  landed?(): void | Promise<void>
  /** Deletes its files. It is called only when no commit can land them, perhaps before `prepare`. */
  discard?(): Promise<void>
}

/**
 * Lands all of the parts in one commit, or none of them. They are prepared in order, so each can rely on the files of
 * those before it.
 *
 * A commit that rejects may still land: the store may have taken it and lost the reply. Nothing is discarded then.
 * Whoever does the work again goes by the marks that a refresh shows, so at most one of the two attempts counts, and
 * vacuum deletes the files of the other.
 */
export async function commitAll(table: Table, parts: Pending[]): Promise<'landed' | 'fenced'> {
  const discard = () => Promise.all(parts.map((part) => part.discard?.()))
  let change: Change = { marks: [] }
  try {
    for (const part of parts) change = combine(change, await part.prepare())
  } catch (error) {
    await discard()
    throw error
  }
  const outcome = await table.commit(change)
  if (outcome === 'fenced') await discard()
  else for (const part of parts) await part.landed?.()
  return outcome
}

/** A change that does what both do, and expects what either does. */
export function combine(first: Change, second: Change): Change {
  const both = <Item>(one: Item[] = [], other: Item[] = []) => one.concat(other)
  return {
    ...first,
    ...second,
    marks: both(first.marks, second.marks),
    add: both(first.add, second.add),
    remove: both(first.remove, second.remove),
    deleteRows: both(first.deleteRows, second.deleteRows),
    sideFiles: both(first.sideFiles, second.sideFiles),
    properties: { ...first.properties, ...second.properties },
    replaceProperties: { ...first.replaceProperties, ...second.replaceProperties },
    holds: () => (first.holds?.() ?? true) && (second.holds?.() ?? true),
    oldestStamp: Math.min(first.oldestStamp ?? Infinity, second.oldestStamp ?? Infinity),
  }
}

/** An attempt that is fenced although the table stands still will not do better next time. */
const MOST_IDLE_FENCES = 20

/**
 * Repeats an attempt that another writer has come before. Each attempt plans anew from the table, which a fenced commit
 * leaves refreshed.
 * @param most how many attempts to make, where they are costly or a person waits for them
 */
export async function retryFenced<Result>(
  table: Table,
  attempt: () => Promise<Result | 'fenced'>,
  most = Infinity,
): Promise<Result> {
  for (let attempts = 1, idleFences = 0; ; attempts++) {
    const { version } = table
    const result = await attempt()
    if (result !== 'fenced') return result
    idleFences = table.version === version ? idleFences + 1 : 0
    const { url } = table.store
    if (attempts >= most)
      throw new SluiceError('FENCED', `another writer came first ${most} times at ${url}; stop it, and try again`)
    if (idleFences === MOST_IDLE_FENCES)
      throw new SluiceError('FENCED', `${url} refuses the commit again and again; log.level "debug" shows why`)
  }
}

/** Another writer got there first. Nothing has landed, and the work starts again from what the table now says. */
export class FencedError extends SluiceError {
  constructor(reason = 'another writer has moved the table on') {
    super('FENCED', reason)
  }
}

/** For an attempt of `retryFenced`. */
export const asFenced = when(FencedError, () => 'fenced' as const)

/** The table's layout has changed under a writer. */
export class RewrittenError extends FencedError {
  constructor() {
    super('the table has been rewritten')
  }
}
