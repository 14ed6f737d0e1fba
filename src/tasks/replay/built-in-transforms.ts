import type { LetterTransform } from './transform.ts'

/** What a replay does to each event first. The last two need its schema, which a transform lacks. */
export interface Mending {
  transform?: LetterTransform
  /** Cuts off the bytes that are left over after a value's last field. */
  trims?: boolean
  /** Reads values as JSON. */
  readsJson?: boolean
}

/** What `--transform` takes in place of a module, so that the usual remedies need no code. */
export const BUILT_IN_TRANSFORMS = {
  'builtin:trim': { trims: true },
  'builtin:json': { readsJson: true },
  'builtin:drop-key': { transform: () => ({ key: null }) },
  'builtin:drop-headers': { transform: () => ({ headers: [] }) },
} satisfies Record<string, Mending>

export type BuiltInTransform = keyof typeof BUILT_IN_TRANSFORMS
