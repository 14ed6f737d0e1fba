import type { LakeOptions, LakeTable } from '../lake/lake.ts'
import { compactKind } from './compact/kind.ts'
import type { Job, Kind } from './kind.ts'
import { replayKind } from './replay/kind.ts'
import { vacuumKind } from './vacuum/kind.ts'

/** In the order in which tasks are listed. */
const ALL = [replayKind, compactKind, vacuumKind]

export type KindName = (typeof ALL)[number]['name']

export const KINDS = Object.fromEntries<Kind>(ALL.map((kind) => [kind.name, kind])) as Record<KindName, Kind>
export const KIND_NAMES = ALL.map(({ name }) => name)

export const isKind = (text: unknown): text is KindName => KIND_NAMES.includes(text as KindName)

export const reserveOf = (kind: Kind): LakeOptions => (kind.makeRoom ? { reserve: 'freeing' } : {})

/** The same for a command as for a daemon. */
export async function openJob(kind: Kind, target: LakeTable): Promise<Job> {
  const settings = await kind.digest?.(target.dataset)
  return { kind, target, settings, table: await target.open() }
}
