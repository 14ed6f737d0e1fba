import { awsCredentials, awsSigner } from '../../../core/aws.ts'
import type { Token } from '../../../core/tokens.ts'

/** In seconds, as with AWS's own signers. */
const LONGEST_LIFE = 900

/** MSK's token for OAUTHBEARER: a presigned URL that asks to connect. Nothing is sent to that URL. */
export async function mskToken(region: string, now: number): Promise<Token> {
  // Looked up for each token, so that rewritten files are read, and none are about to expire.
  const credentials = await awsCredentials(region)()
  const expiresIn = Math.min(LONGEST_LIFE, Math.floor((Number(credentials.expiration ?? Infinity) - now) / 1000))
  if (expiresIn < 1) throw new Error('the AWS credentials have expired: renew them')
  const hostname = `kafka.${region}.amazonaws.com`
  const request = { method: 'GET', protocol: 'https:', hostname, path: '/', headers: { host: hostname } }
  const { query } = await awsSigner('kafka-cluster', region, credentials).presign(
    { ...request, query: { Action: 'kafka-cluster:Connect' } },
    { expiresIn, signingDate: new Date(now) },
  )
  // The broker wants the agent, and leaves it out of the signature.
  const url = `https://${hostname}/?${new URLSearchParams({ ...(query as Record<string, string>), 'User-Agent': 'kafka-sluice' })}`
  // The signature's time has whole seconds.
  return { value: Buffer.from(url).toString('base64url'), expiresAt: (Math.floor(now / 1000) + expiresIn) * 1000 }
}
