/** Undefined if the text is no JSON. */
export function jsonOf(text: Buffer | string | null): unknown {
  try {
    return JSON.parse(String(text))
  } catch {
    return undefined
  }
}
