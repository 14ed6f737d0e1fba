import { WireReader, WireWriter } from './wire.ts'

/** The versions that Sluice speaks of the requests that it encodes itself. The oldest are those of Kafka 1.0. */
export const APIS = {
  Fetch: { oldest: 6, newest: 13, flexibleFrom: 12 },
  Metadata: { oldest: 5, newest: 12, flexibleFrom: 9 },
  ListOffsets: { oldest: 2, newest: 6, flexibleFrom: 6 },
  // Before version 3 it is for brokers only, and needs their rights.
  OffsetForLeaderEpoch: { oldest: 3, newest: 4, flexibleFrom: 4 },
}

export type ApiName = keyof typeof APIS

export interface Versions {
  oldest: number
  newest: number
}

export interface Request<Reply> {
  api: ApiName
  /** Set if later versions will not do. */
  newest?: number
  write(writer: WireWriter, version: number): void
  read(reader: WireReader, version: number): Reply
}

/** The newest version that both sides speak. */
export function sharedVersion(ours: Versions, theirs: Versions | undefined): number | undefined {
  const version = Math.min(ours.newest, theirs?.newest ?? -1)
  return theirs && version >= Math.max(ours.oldest, theirs.oldest) ? version : undefined
}

export function explainMismatch(api: string, ours: Versions, theirs: Versions | undefined): string {
  const offer = theirs ? `versions ${theirs.oldest} to ${theirs.newest}` : 'no version'
  const advice = theirs && theirs.oldest > ours.newest ? 'it needs a newer Sluice' : 'Kafka 1.0 or newer is needed'
  return `it offers ${offer} of the ${api} request, and Sluice speaks ${ours.oldest} to ${ours.newest}; ${advice}`
}

/** What follows the client id in the request's header. */
export function encodeRequest({ api, write }: Request<unknown>, version: number): Buffer {
  const writer = new WireWriter(version >= APIS[api].flexibleFrom).noTags()
  write(writer, version)
  return writer.noTags().finish()
}

export function decodeReply<Reply>({ api, read }: Request<Reply>, version: number, frame: Buffer): Reply {
  return read(WireReader.ofReply(frame, version >= APIS[api].flexibleFrom), version)
}
