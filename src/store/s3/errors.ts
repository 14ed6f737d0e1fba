import { ConfigError, messageOf, StoreError } from '../../core/errors.ts'

/** What the SDK throws. Its name is S3's error code, where the reply had one. */
interface SdkError extends Error {
  code?: string
  /** Set only if a whole reply was read. */
  $fault?: string
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean }
}

/** The SDK's error is not kept as the cause: S3's replies echo the signed request, with its session token. */
class S3Error extends StoreError {
  constructor(
    reason: string,
    readonly status: number | undefined,
    readonly s3Code: string,
  ) {
    super(reason)
  }
}

const CHECK_CREDENTIALS =
  'the store refuses the credentials: check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role'
const CHECK_REGION = 'check store.region'

/** Failures that trying again at once cannot mend. */
const ADVICE: Record<string, string> = {
  InvalidAccessKeyId: CHECK_CREDENTIALS,
  SignatureDoesNotMatch: CHECK_CREDENTIALS,
  InvalidToken: CHECK_CREDENTIALS,
  ExpiredToken: 'the credentials have expired: renew them',
  CredentialsProviderError:
    'found no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role',
  // Only S3 knows whether a role, a bucket policy, an endpoint's policy or a KMS key is in the way.
  AccessDenied: 'access is denied: docs/s3.md lists the rights that Sluice needs',
  AuthorizationHeaderMalformed: CHECK_REGION,
  PermanentRedirect: CHECK_REGION,
}

/** Their status blames the request. The SDK signs the next try by S3's clock. */
const PASSING = ['RequestTimeout', 'RequestTimeTooSkewed', 'KMS.ThrottlingException']

/** The HTTP status of a failure, be it the SDK's own or one that has been explained. */
export const statusOf = (error: unknown) =>
  error instanceof S3Error ? error.status : (error as SdkError).$metadata?.httpStatusCode

/** Whether S3 has answered that it does not take the request as it is. */
export const isUnsupported = (error: unknown) =>
  error instanceof S3Error &&
  (error.status === 501 || ['InvalidRequest', 'InvalidArgument', 'NotImplemented'].includes(error.s3Code))

/** S3 has no code of its own for the checksum that Object Lock demands. Some other stores have. */
export const mayLackChecksum = (error: unknown) =>
  ['InvalidRequest', 'MissingContentMD5'].includes((error as SdkError).name)

/** Turns the failure with this code into null. A status alone does not tell a missing key from a missing bucket. */
export const nullIf = (code: string) => (error: SdkError) => (error.name === code ? null : Promise.reject(error))

export function isPassing(thrown: unknown): boolean {
  const error = thrown as SdkError
  if (PASSING.includes(error.name) || error.$metadata?.clockSkewCorrected) return true
  if (ADVICE[error.name]) return false
  if (!error.$fault) return true
  // A failure with a good status came in the reply's body. 409 is a write that met another.
  const status = statusOf(error) ?? 0
  return status < 300 || [408, 409, 429].includes(status) || (status >= 500 && status !== 501)
}

/** `action` reads as in `write s3://bucket/key`. The `secrets` are taken out of what S3 says. */
export function explain(thrown: unknown, action: string, bucket: string, secrets: string[]): Error {
  const error = thrown as SdkError
  if (error.name === 'NoSuchBucket')
    return new ConfigError(`the S3 bucket ${bucket} does not exist: create it, or correct the URL`)
  const status = statusOf(error)
  const advice = ADVICE[error.name]
  const facts = [status ? `HTTP ${status}` : error.code, error.name === 'Error' ? '' : error.name].filter(Boolean)
  // A failed search for credentials may quote the output of a `credential_process`.
  const said = advice && !status ? '' : messageOf(error).split('\n')[0] || 'no answer'
  const reason = [
    secrets.reduce((text, secret) => text.replaceAll(secret, '[hidden]'), said) +
      (said && facts.length > 0 ? ` (${facts.join(', ')})` : ''),
    advice,
  ]
  return new S3Error(`cannot ${action}: ${reason.filter(Boolean).join('; ')}`, status, error.name)
}
