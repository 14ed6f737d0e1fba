import type { Config } from '../config/load.ts'
import type { Log } from '../core/log.ts'
import { sumOf } from '../core/sum.ts'
import { openLake } from '../lake/lake.ts'
import { everyFolder, lookAt } from '../lake/other-tables.ts'
import { deleteState, filesOf, listStates, mayUse, ownerOf, stateAt } from '../table/side-place.ts'
import type { Applying } from './scope.ts'

export interface AbandonedOptions extends Applying {
  /** Only the state of the table that was in this folder. The config need not have it. */
  table?: string
  log?: Log
}

export interface AbandonedResult {
  applied: boolean
  /** Each with the folder in which its table was last written, if that is known. */
  states: { url: string; table?: string; files: number; bytes: number }[]
}

/**
 * Deletes the side state, letters included, of tables that are gone. A table that was deleted cannot be told from one
 * that was moved out of the store, so no daemon does this by itself.
 */
export async function deleteAbandonedState(config: Config, options: AbandonedOptions = {}): Promise<AbandonedResult> {
  const { apply = false, log } = options
  const lake = await openLake(config, { log, dryRun: !apply })
  const states = await listStates(lake.store)
  // A table that was moved or copied owns a state only from its next write on.
  const used = new Set<string | undefined>()
  for (const folder of await everyFolder(lake)) used.add((await lookAt(lake, folder)).state)
  const { table } = options
  const only: unknown[] | undefined =
    table === undefined
      ? undefined
      : [table, ...(config.catalog ? [lake.places.folderOf({ format: 'iceberg' }, table)] : [])]
  const result: AbandonedResult = { applied: apply, states: [] }
  for (const { id, owner } of states) {
    if (used.has(id) || (only && !only.includes(owner?.name))) continue
    if (owner && (await mayUse(lake.store, owner.name, id, (name) => lake.inspect(name)))) continue
    const state = stateAt(lake.store, id)
    const files = await filesOf(state)
    if (files.length === 0 || (await ownerOf(state))?.number !== owner?.number) continue
    await deleteState(state)
    const bytes = sumOf(files, ({ size }) => size)
    result.states.push({ url: state.url, table: owner?.name, files: files.length, bytes })
  }
  return result
}
