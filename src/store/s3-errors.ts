import { ConfigError, StoreError } from '../core/errors.ts'

/** What the SDK throws. Its name is S3's error code, where the reply had one. */
interface SdkError extends Error {
  code?: string
  /** Set only if a whole reply was read. */
  $fault?: string
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean }
}

const CHECK_CREDENTIALS =
  'the store refuses the credentials: check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role'
const CHECK_REGION = 'the bucket is in another region: set store.region'

/** Failures that trying again at once cannot mend. */
const ADVICE: Record<string, string> = {
  InvalidAccessKeyId: CHECK_CREDENTIALS,
  SignatureDoesNotMatch: CHECK_CREDENTIALS,
  InvalidToken: CHECK_CREDENTIALS,
  ExpiredToken: 'the credentials have expired: renew them',
  CredentialsProviderError:
    'found no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role',
  AccessDenied:
    'access is denied: the credentials need s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject ' +
    'and s3:AbortMultipartUpload',
  AuthorizationHeaderMalformed: CHECK_REGION,
  PermanentRedirect: CHECK_REGION,
}

/** The HTTP status of a failure, be it the SDK's own or one that has been explained. */
export function statusOf(error: unknown): number | undefined {
  const { $metadata, cause } = (error ?? {}) as SdkError
  return $metadata?.httpStatusCode ?? (cause ? statusOf(cause) : undefined)
}

/** Turns the failure with this code into a value. A status alone does not tell a missing key from a missing bucket. */
export function onCode<T>(code: string, value: T): (error: SdkError) => T {
  return (error) => {
    if (error.name === code) return value
    throw error
  }
}

export function isPassing(thrown: unknown): boolean {
  const error = thrown as SdkError
  if (error.name === 'RequestTimeout' || error.$metadata?.clockSkewCorrected) return true
  if (adviceFor(error)) return false
  if (!error.$fault) return true
  // A failure with a good status came in the reply's body. 409 is a write that met another.
  const status = statusOf(error) ?? 0
  return status < 300 || [408, 409, 429].includes(status) || (status >= 500 && status !== 501)
}

/** `action` reads as in `write s3://bucket/key`. */
export function explain(thrown: unknown, action: string, bucket: string): Error {
  const error = thrown as SdkError
  const options = { cause: error }
  if (error.name === 'NoSuchBucket')
    return new ConfigError(`the S3 bucket ${bucket} does not exist: create it, or correct the URL`, options)
  const status = statusOf(error)
  const facts = [status ? `HTTP ${status}` : error.code, error.name === 'Error' ? '' : error.name].filter(Boolean)
  const reason = adviceFor(error) ?? (error.message.split('\n')[0] || 'no answer')
  return new StoreError(`cannot ${action}: ${reason}${facts.length > 0 ? ` (${facts.join(', ')})` : ''}`, options)
}

function adviceFor({ name, message }: SdkError): string | undefined {
  return message.startsWith('Region is missing') ? 'no region is set: set store.region or AWS_REGION' : ADVICE[name]
}
