// Kafka's consumer protocol, so that the usual tools can describe the group. What the assigner needs is user data.

import type { Membership } from '../core/source.ts'
import { jsonBytes } from '../store/json.ts'
import { MemberAssignment, MemberMetadata } from './kafkajs-internals.ts'
import { type Assignment, assignSticky, type Candidate } from './sticky-assigner.ts'

const PROTOCOL = 'sluice-sticky'

export function encodeCandidate({ topics, owned, generation }: Omit<Candidate, 'id'>) {
  const userData = jsonBytes({ topics: [...topics], owned: [...owned], generation })
  return { name: PROTOCOL, metadata: MemberMetadata.encode({ version: 0, topics: [...topics.keys()], userData }) }
}

/** Only the group's leader is told the members, and passes them on. For the others this is empty. */
export function assignMembers(leader: string, members: { memberId: string; memberMetadata: Buffer }[]) {
  const candidates = members.map(({ memberId, memberMetadata }): Candidate => {
    const { topics, owned, generation } = JSON.parse(`${MemberMetadata.decode(memberMetadata)?.userData}`)
    return { id: memberId, topics: new Map(topics), owned: new Map(owned), generation }
  })
  const shares = [...assignSticky(candidates)]
  const ids = candidates.map(({ id }) => id).sort()
  const firstReaders = shares
    .flatMap(([id, share]) =>
      [...share].flatMap(([topic, owned]) => (owned.includes(0) ? [[topic, ids.indexOf(id)]] : [])),
    )
    .sort(([a], [b]) => (a < b ? -1 : 1))
  const userData = jsonBytes({ leader, members: ids, firstReaders })
  return shares.map(([memberId, assignment]) => ({
    memberId,
    memberAssignment: MemberAssignment.encode({
      version: 0,
      assignment: Object.fromEntries(assignment),
      userData,
    }),
  }))
}

export function decodeAssignment(bytes: Buffer): { owned: Assignment } & Omit<Membership, 'self'> {
  const decoded = MemberAssignment.decode(bytes)
  const { leader, members, firstReaders } = JSON.parse(`${decoded?.userData}`)
  return {
    owned: new Map(Object.entries(decoded?.assignment ?? {})),
    leader,
    members,
    firstReaders: new Map((firstReaders as [string, number][]).map(([topic, index]) => [topic, members[index]])),
  }
}
