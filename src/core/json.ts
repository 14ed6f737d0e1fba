/** Undefined if the text is no JSON. */
export function jsonOf(text: Buffer | string | null): unknown {
  try {
    return JSON.parse(String(text))
  } catch {
    return undefined
  }
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
