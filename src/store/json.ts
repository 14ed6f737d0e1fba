import { jsonOf } from '../core/json.ts'
import type { Store } from './store.ts'

export const jsonBytes = (value: unknown) => Buffer.from(JSON.stringify(value))

/** Undefined if the file is missing or is no JSON object. */
export async function readJson<Value extends object>(store: Store, path: string): Promise<Value | undefined> {
  const value = jsonOf(await store.get(path))
  return typeof value === 'object' && value !== null ? (value as Value) : undefined
}
