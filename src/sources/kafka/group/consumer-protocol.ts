// Kafka's consumer protocol, so that the usual tools can describe the group. What the assigner needs is user data.

import type { Membership } from '../../../core/source.ts'
import { jsonBytes } from '../../../store/json.ts'
import { MemberAssignment, MemberMetadata } from '../protocol/kafkajs-internals.ts'
import { type Applicant, judge, partlyLanded, type Verdict } from './admission.ts'
import { type Assignment, assignSticky, type Candidate } from './sticky-assigner.ts'

const PROTOCOL = 'sluice-sticky'

type GroupMember = Candidate & Applicant

export function encodeMember({ topics, admitted, owned, generation, claim }: Omit<GroupMember, 'id'>) {
  // A leader of the first release knows no claims, and shares out all that is in `topics`.
  const userData = jsonBytes({
    topics: [...topics].filter(([topic]) => admitted.has(topic)),
    wanted: [...topics].filter(([topic]) => !admitted.has(topic)),
    owned: [...owned],
    generation,
    claim,
  })
  return { name: PROTOCOL, metadata: MemberMetadata.encode({ version: 0, topics: [...topics.keys()], userData }) }
}

export function decodeMember(member: { memberId: string; memberMetadata: Buffer }): GroupMember {
  const userData = MemberMetadata.decode(member.memberMetadata)?.userData
  const { topics, wanted = [], owned, generation, claim } = JSON.parse(`${userData}`)
  return {
    id: member.memberId,
    topics: new Map([...topics, ...wanted]),
    admitted: new Set(new Map<string, number>(topics).keys()),
    owned: new Map(owned),
    generation,
    claim,
  }
}

/** Only the group's leader is told the members, and passes them on. For the others this is empty. */
export function assignMembers(leader: string, members: GroupMember[], generation: number) {
  const verdicts = judge(members, generation)
  const accepted = members.flatMap((member) => {
    const verdict = verdicts.get(member.id)
    return verdict && 'refusal' in verdict ? [] : { ...member, doubtful: verdict?.doubtful ?? [] }
  })
  const partly = partlyLanded(accepted)
  const candidates = accepted.map(({ doubtful, ...member }) => {
    const isWithheld = (topic: string) => doubtful.includes(topic) || partly.get(member.id)?.has(topic)
    return { ...member, topics: new Map([...member.topics].filter(([topic]) => !isWithheld(topic))) }
  })
  const shares = assignSticky(candidates)
  // Each store has its own tasks. A member without a claim may be of any, so then all are taken for one.
  const isOneStore = candidates.some(({ claim }) => !claim)
  return members.map(({ id: memberId, claim }) => {
    const peers = candidates.filter((other) => isOneStore || other.claim?.store === claim?.store).map(({ id }) => id)
    const userData = jsonBytes({ ...rosterOf(peers.sort(), leader, shares), verdict: verdicts.get(memberId) })
    const assignment = Object.fromEntries(shares.get(memberId) ?? [])
    return { memberId, memberAssignment: MemberAssignment.encode({ version: 0, assignment, userData }) }
  })
}

function rosterOf(members: string[], leader: string, shares: Map<string, Assignment>) {
  const firstReaders = members
    .flatMap((id, index) =>
      [...(shares.get(id) ?? [])].flatMap(([topic, owned]) => (owned.includes(0) ? [[topic, index]] : [])),
    )
    .sort(([a], [b]) => (a < b ? -1 : 1))
  return { leader: members.includes(leader) ? leader : members[0], members, firstReaders }
}

/** A leader of the first release gives no verdict. */
export function decodeAssignment(bytes: Buffer): { owned: Assignment; verdict?: Verdict } & Omit<Membership, 'self'> {
  const decoded = MemberAssignment.decode(bytes)
  const { leader, members, firstReaders, verdict } = JSON.parse(`${decoded?.userData}`)
  return {
    owned: new Map(Object.entries(decoded?.assignment ?? {})),
    verdict,
    leader,
    members,
    firstReaders: new Map((firstReaders as [string, number][]).map(([topic, index]) => [topic, members[index]])),
  }
}
