import { type Failure, firstLineOf, isPassingStatus, RequestError, RIGHTS_ADVICE } from '../bucket-client.ts'

/** What the SDK throws. Its name is S3's error code, where the reply had one. */
interface SdkError extends Error {
  code?: string
  /** Set only if a whole reply was read. */
  $fault?: string
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean }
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
  AccessDenied: RIGHTS_ADVICE,
  AuthorizationHeaderMalformed: CHECK_REGION,
  PermanentRedirect: CHECK_REGION,
}

/** Their status blames the request. The SDK signs the next try by S3's clock. */
const PASSING = ['RequestTimeout', 'RequestTimeTooSkewed', 'KMS.ThrottlingException']

export const statusOf = (error: unknown) => (error as SdkError).$metadata?.httpStatusCode

/** Whether S3 has answered that it does not take the request as it is. */
export const isUnsupported = (error: unknown) =>
  error instanceof RequestError &&
  (error.status === 501 || ['InvalidRequest', 'InvalidArgument', 'NotImplemented'].includes(error.cloudCode ?? ''))

/** S3 has no code of its own for the checksum that Object Lock demands. Some other stores have. */
export const mayLackChecksum = (error: unknown) =>
  ['InvalidRequest', 'MissingContentMD5'].includes((error as SdkError).name)

/** Turns the failure with this code into null. A status alone does not tell a missing key from a missing bucket. */
export const nullIf = (code: string) => (error: SdkError) => (error.name === code ? null : Promise.reject(error))

function isPassing(error: SdkError): boolean {
  if (PASSING.includes(error.name) || error.$metadata?.clockSkewCorrected) return true
  if (ADVICE[error.name]) return false
  if (!error.$fault) return true
  // A failure with a good status came in the reply's body. 409 is a write that met another.
  const status = statusOf(error) ?? 0
  return status < 300 || status === 409 || isPassingStatus(status)
}

export function failureOf(thrown: unknown): Failure {
  const error = thrown as SdkError
  const status = statusOf(error)
  const advice = ADVICE[error.name]
  return {
    status,
    code: error.name === 'Error' ? error.code : error.name,
    // A failed search for credentials may quote the output of a `credential_process`.
    said: advice && !status ? '' : firstLineOf(error),
    advice,
    isPassing: isPassing(error),
    isBucketMissing: error.name === 'NoSuchBucket',
  }
}
