import type { Agent } from 'node:http'
import type { ContainerClient } from '@azure/storage-blob'
import { SILENCE_LIMIT, type StoreAccess } from '../access.ts'
import { agentFor } from '../agent.ts'
import { BucketClient, type Failure } from '../bucket-client.ts'
import { bucketUrl } from '../urls.ts'
import type { Account, Sdk } from './account.ts'
import { failureOf } from './errors.ts'

/** One container's connections and credentials. */
export class AzureClient extends BucketClient<ContainerClient> {
  private readonly agent: Agent
  private current: { container: ContainerClient; sasToken: string | undefined } | undefined

  constructor(
    private readonly sdk: Sdk,
    private readonly name: string,
    private readonly account: Account,
    private readonly access: StoreAccess,
  ) {
    const { host, endpoint } = account
    super(bucketUrl({ cloud: 'azure', bucket: name, host }), `the container ${name} of ${host}`)
    this.agent = agentFor(endpoint, access.timeout ?? SILENCE_LIMIT)
  }

  request<T>(verb: string, key: string, send: (container: ContainerClient) => Promise<T>): Promise<T> {
    return this.repeat(verb, key, send)
  }

  protected async session(refusal?: Failure): Promise<ContainerClient> {
    const { sasToken } = (await this.access.credentials?.({ isRefused: !!refusal })) ?? this.account
    if (!this.current || this.current.sasToken !== sasToken) {
      const { endpoint, credential } = this.account
      const url = new URL(`${endpoint.replace(/\/$/, '')}/${this.name}`)
      url.search = sasToken ?? ''
      // The SDK would not repeat a request whose reply breaks off in its body.
      const options = { agent: this.agent, retryOptions: { maxTries: 1 } }
      this.current = { container: new this.sdk.ContainerClient(url.href, credential, options), sasToken }
    }
    return this.current.container
  }

  protected failureOf = failureOf

  protected async secretsOf({ url }: ContainerClient) {
    const signature = new URL(url).searchParams.get('sig') ?? ''
    return [signature, encodeURIComponent(signature), process.env.AZURE_CLIENT_SECRET]
  }
}
