import { onTestFinished, vi } from 'vitest'
import { LOCAL_S3_ENVIRONMENT } from '../../sandbox/local-s3.mjs'

/** For one test and its children: dummy credentials, with these variables over them, and no server to ask for others. */
export function stubAwsEnvironment(variables = {}): void {
  for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) vi.stubEnv(name, undefined)
  for (const [name, value] of Object.entries({ ...LOCAL_S3_ENVIRONMENT, ...variables })) vi.stubEnv(name, value)
  onTestFinished(() => void vi.unstubAllEnvs())
}
