import type { GoogleAuth, JWTInput } from 'google-auth-library'
import { within } from '../../core/concurrency.ts'
import { jsonOf } from '../../core/json.ts'
import { readTextFile } from '../../core/text-file.ts'
import { SILENCE_LIMIT, type StoreAccess } from '../access.ts'
import { firstLineOf } from '../bucket-client.ts'
import { explainMissing } from '../optional-packages.ts'

/** Gives the headers that sign a request. `refusal` is the status that the last ones have just met. */
export type Signer = (refusal?: number) => Promise<Record<string, string>>

const KEY_FILE = 'GOOGLE_APPLICATION_CREDENTIALS'
/** Impersonation and federation take no narrower one. */
const SCOPE = 'https://www.googleapis.com/auth/cloud-platform'

/** With the credentials of `access`, or else Google's application default credentials. */
export async function findSigner(endpoint: string, access: StoreAccess): Promise<Signer> {
  const { credentials, timeout = SILENCE_LIMIT } = access
  if (credentials)
    return async (refusal) => ({ authorization: `Bearer ${(await credentials({ isRefused: !!refusal })).accessToken}` })
  // An emulator wants no token, and the machine's own must not be sent in the clear.
  if (new URL(endpoint).protocol === 'http:' && !process.env[KEY_FILE]) return async () => ({})

  const sdk = await import('google-auth-library').catch(explainMissing('Google Cloud Storage', ['google-auth-library']))
  // No request needs the project, which the library would otherwise ask of gcloud and the metadata server.
  const signIn = async () => new sdk.GoogleAuth({ scopes: SCOPE, projectId: '-', credentials: await readKeyFile() })
  const late = () => Promise.reject(new Error(`none came in ${timeout} ms`))
  let auth: Promise<GoogleAuth> | undefined
  return async (refusal) => {
    // The library renews a token that is about to expire, but not one that was revoked, and it reads a key file only once.
    if (!auth || refusal === 401) auth = signIn()
    try {
      return Object.fromEntries(await within(timeout, (await auth).getRequestHeaders(), late))
    } catch (error) {
      auth = undefined
      throw new Error(
        `no token from Google (${firstLineOf(error)}); name a key file in ${KEY_FILE}, ` +
          'run gcloud auth application-default login, or give the machine a service account',
      )
    }
  }
}

/** The library refuses a byte order mark, and its error would quote a damaged file. */
async function readKeyFile(): Promise<JWTInput | undefined> {
  const file = process.env[KEY_FILE]
  if (!file) return undefined
  if (/[{\n]/.test(file)) throw new Error(`${KEY_FILE} must be the path of a file, not its text`)
  const key = jsonOf(await readTextFile(file))
  if (!key) throw new Error(`${file} is not JSON`)
  return key
}
