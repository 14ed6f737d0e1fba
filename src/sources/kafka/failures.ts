import { SluiceError, type SluiceErrorOptions } from '../../core/errors.ts'

/** Kafka is out of reach, or refused what was asked. Trying again may help. */
export class KafkaError extends SluiceError {
  override readonly name: string = 'KafkaError'

  constructor(reason: string, options?: SluiceErrorOptions) {
    super('SOURCE_FAILED', reason, options)
  }
}

/** A broker's answer to one of the group's requests was an error code. */
export class RefusalError extends KafkaError {
  override readonly name = 'RefusalError'

  constructor(
    reason: string,
    /** The code's name. */
    readonly type: string | undefined,
    /** The id that the coordinator wants this member to join with. */
    readonly memberId?: string,
  ) {
    super(reason)
  }
}

/** For a `catch` that outlasts an outage. Anything unforeseen is a bug, and is thrown on. */
export function foreseen(error: unknown): SluiceError {
  if (error instanceof SluiceError) return error
  throw error
}
