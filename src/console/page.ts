import type { Html } from './html.ts'

export interface Visit {
  parameters: URLSearchParams
  seesLetters: boolean
  /** Aborts when the browser has gone. */
  signal: AbortSignal
}

export interface Page {
  /** Absent from a part, which a page fetches once it is shown. */
  title?: string
  holdsLetters: boolean
  render(visit: Visit): Promise<Html>
}
