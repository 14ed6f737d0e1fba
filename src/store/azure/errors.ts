import { type Failure, firstLineOf, isPassingStatus, RIGHTS_ADVICE } from '../bucket-client.ts'

/** What the SDKs throw. */
interface SdkError extends Error {
  code?: string
  statusCode?: number
  /** From a header, so that a reply without a body has it too. */
  details?: { errorCode?: string }
}

const CHECK_CREDENTIALS =
  'the store refuses the credentials: check the connection string, the account key, or the SAS and its expiry'
const CHECK_IDENTITY = "the identity cannot sign in: check AZURE_TENANT_ID, AZURE_CLIENT_ID and the client's secret"
const NO_CREDENTIALS =
  'found no credentials: set AZURE_STORAGE_CONNECTION_STRING, AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN, ' +
  'run az login, or give the machine an identity'

/** Failures that trying again at once cannot mend, by the service's code or the name of the identity SDK's error. */
const ADVICE: Record<string, string> = {
  AuthenticationFailed: CHECK_CREDENTIALS,
  NoAuthenticationInformation: CHECK_CREDENTIALS,
  InvalidAuthenticationInfo: "the store refuses the identity's token: check that it is of the account's tenant",
  KeyBasedAuthenticationNotPermitted: 'the account takes no keys: use an identity',
  AuthorizationFailure: "access is denied: check the credentials, and the account's network rules",
  AuthorizationPermissionMismatch: RIGHTS_ADVICE,
  AuthorizationResourceTypeMismatch: RIGHTS_ADVICE,
  AuthenticationError: CHECK_IDENTITY,
  AuthenticationRequiredError: CHECK_IDENTITY,
  AggregateAuthenticationError: NO_CREDENTIALS,
  CredentialUnavailableError: NO_CREDENTIALS,
}

export const codeOf = (error: unknown) => (error as SdkError).details?.errorCode ?? (error as SdkError).code

/** Turns the failure with this code into null. A status alone does not tell a missing blob from a missing container. */
export const nullIf = (code: string) => (error: unknown) => (codeOf(error) === code ? null : Promise.reject(error))

export function failureOf(thrown: unknown): Failure {
  const error = thrown as SdkError
  const { statusCode: status } = error
  const code = codeOf(error)
  const advice = ADVICE[code ?? error.name]
  // Its message would quote the body that broke off.
  if (code === 'PARSE_ERROR') return { status, said: 'the reply cannot be read', isPassing: true }
  return {
    status,
    code,
    said: advice === NO_CREDENTIALS ? '' : firstLineOf(error),
    advice: code === 'ENOTFOUND' ? "check the account's name" : advice,
    isPassing: !advice && (!status || isPassingStatus(status)),
    isBucketMissing: code === 'ContainerNotFound',
  }
}
