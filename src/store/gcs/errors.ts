import { z } from 'zod'
import { jsonOf } from '../../core/json.ts'
import { type Failure, firstLineOf, isPassingStatus, RIGHTS_ADVICE } from '../bucket-client.ts'

/** A reply with a status that the request did not expect. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly body: Buffer,
    /** The request was for the bucket itself, so that a 404 is about that. */
    readonly isForBucket: boolean,
  ) {
    super(`HTTP ${status}`)
  }
}

const explanation = z.object({
  error: z.object({ message: z.string(), errors: z.array(z.object({ reason: z.string().optional() })).nullish() }),
})

const ADVICE: Record<number, string> = {
  401: 'the store refuses the credentials: check GOOGLE_APPLICATION_CREDENTIALS, or the service account',
  403: RIGHTS_ADVICE,
}

/** GCS takes about one write a second to a name, and answers more with 429. */
const WRITE_INTERVAL = 1000

export function failureOf(error: unknown): Failure {
  if (!(error instanceof Refusal))
    return { code: (error as NodeJS.ErrnoException).code, said: firstLineOf(error), isPassing: true }
  const { status, body, isForBucket } = error
  const explained = explanation.safeParse(jsonOf(body)).data?.error
  // A download's refusal is plain text. A proxy's page says nothing of use.
  const text = explained?.message ?? /^[^<].{0,500}/.exec(`${body}`)?.[0]
  return {
    status,
    code: explained?.errors?.[0]?.reason || undefined,
    said: firstLineOf(text ?? 'no reason given'),
    advice: ADVICE[status],
    isPassing: isPassingStatus(status),
    leastPause: status === 429 ? WRITE_INTERVAL : 0,
    isBucketMissing: status === 404 && isForBucket && explained !== undefined,
  }
}
