import type { ConfiguredTable } from '../lake/tables.ts'
import { compactKind } from './compact/kind.ts'
import { freeingSpace, openTable, type TaskContext } from './context.ts'
import type { Job, Kind } from './kind.ts'
import { replayKind } from './replay/kind.ts'
import { vacuumKind } from './vacuum/kind.ts'

/** In the order in which tasks are listed. */
const ALL = [replayKind, compactKind, vacuumKind]

export type KindName = (typeof ALL)[number]['name']

export const KINDS = Object.fromEntries<Kind>(ALL.map((kind) => [kind.name, kind])) as Record<KindName, Kind>
export const KIND_NAMES = ALL.map(({ name }) => name)

export const isKind = (text: unknown): text is KindName => KIND_NAMES.includes(text as KindName)

export const contextFor = (kind: Kind, context: TaskContext) => (kind.makeRoom ? freeingSpace(context) : context)

/** The same for a command as for a daemon. */
export async function openJob(kind: Kind, context: TaskContext, target: ConfiguredTable): Promise<Job> {
  const settings = await kind.digest?.(context, target.dataset)
  return { kind, context, target, settings, table: await openTable(context, target.name) }
}
