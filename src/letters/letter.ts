import type { CauseCode, CauseDetails } from '../core/errors.ts'
import type { FailedAttempt } from '../core/policy.ts'

/** A dead letter as it is stored and printed; see schemas/letter.schema.json. Bytes are base64. */
export interface Letter {
  id: string
  topic: string
  partition: number
  offset: string
  epoch: number
  /** Null if the event had none, or one that no date can hold. */
  timestamp: string | null
  /** Only for a timestamp that no date can hold. */
  timestampMillis?: string
  key: string | null
  value: string | null
  headers: { key: string; rawKey?: string; value: string | null }[]
  cause: { code: CauseCode; message: string } & CauseDetails
  attempts: readonly FailedAttempt[]
}
