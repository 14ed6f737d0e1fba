import type { LakeOptions } from '../lake/lake.ts'
import { compactKind } from './compact/kind.ts'
import { expireKind } from './expire/kind.ts'
import type { Kind } from './kind.ts'
import { repartitionKind } from './repartition/kind.ts'
import { replayKind } from './replay/kind.ts'
import { vacuumKind } from './vacuum/kind.ts'
import { widenKind } from './widen/kind.ts'

/** In the order in which tasks are listed. */
const ALL = [replayKind, widenKind, repartitionKind, expireKind, compactKind, vacuumKind]

export type KindName = (typeof ALL)[number]['name']

export const KINDS = Object.fromEntries<Kind>(ALL.map((kind) => [kind.name, kind])) as Record<KindName, Kind>
export const KIND_NAMES = ALL.map(({ name }) => name)

export const isKind = (text: unknown): text is KindName => KIND_NAMES.includes(text as KindName)

export const reserveOf = (kind: Kind): LakeOptions => (kind.makeRoom ? { reserve: 'freeing' } : {})
