import { defaultProvider } from '@aws-sdk/credential-provider-node'
import { Sha256 } from '@smithy/core/checksum'
import { SignatureV4, type SignatureV4Init } from '@smithy/signature-v4'
import { silenceAwsNotice } from './aws-notice.ts'

/** Finds credentials in the SDK's usual places, keeps them, and renews those that expire. */
export function awsCredentials(region: string): ReturnType<typeof defaultProvider> {
  silenceAwsNotice()
  const provider = defaultProvider({
    clientConfig: { region },
    // The SDK would make up a new name each time, and MSK ends a connection whose user changes.
    roleSessionName: process.env.AWS_ROLE_SESSION_NAME || 'sluice',
    // It would otherwise get the credential files as the process first read them.
    ignoreCache: true,
  })
  return () =>
    provider().catch((error: Error) => {
      // Its message may quote the output of a `credential_process`.
      throw new Error(
        `found no AWS credentials (${error.name}): set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role`,
      )
    })
}

/** Signs requests to an AWS service other than S3, whose own client does that. */
export const awsSigner = (
  service: string,
  region: string,
  credentials: SignatureV4Init['credentials'] = awsCredentials(region),
) => new SignatureV4({ service, region, credentials, sha256: Sha256 })
