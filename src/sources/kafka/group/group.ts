import { isDeepStrictEqual } from 'node:util'
import { ConfigError, messageOf, SluiceError } from '../../../core/errors.ts'
import type { Membership } from '../../../core/source.ts'
import type { Cluster } from '../cluster.ts'
import { retryDelay } from '../failures.ts'
import type { Link } from '../protocol/link.ts'
import { Claimant, type Deployment, judge, type Verdict } from './admission.ts'
import { assignMembers, decodeAssignment, decodeMember, encodeMember } from './consumer-protocol.ts'
import { findCoordinator, LandedOffsets } from './offsets.ts'
import type { Assignment } from './sticky-assigner.ts'

const LONGEST_HEARTBEAT = 1000
/** Members tend to start together, and learn of a rebalance only by a heartbeat, so the first ones come quickly. */
const FIRST_HEARTBEAT = 25
const LEAVE_TIMEOUT = 2000
/** A new cluster takes a moment to elect a coordinator, so the first failures are not logged. */
const QUIET_FAILURES = 4

export interface GroupOptions {
  groupId: string
  /** Milliseconds without a heartbeat after which this member's partitions go to others. */
  sessionTimeout: number
  /** The topics that it subscribes to by name. */
  topics: string[]
  deployment: Deployment
}

/**
 * Membership of the consumer group, over kafkajs's group requests. Its consumer is not used: that cannot change its
 * topics, fails when one is deleted, and beats only between its own fetches.
 */
export class Group {
  readonly offsets = new LandedOffsets()
  private readonly claimant: Claimant
  private coordinator: string | undefined
  private memberId = ''
  private generation = -1
  private owned: Assignment = new Map()
  /** The partition counts that this member joined with; undefined while it has to join. */
  private joinedWith: Map<string, number> | undefined
  private roster: Membership | undefined
  private joinedAt = 0
  private heardAt = 0

  constructor(
    private readonly cluster: Cluster,
    private readonly options: GroupOptions,
    private readonly assigned: (assignment: Assignment) => void,
  ) {
    this.claimant = new Claimant(cluster, options.groupId, options.deployment)
  }

  get membership(): Membership | undefined {
    const isFresh = performance.now() - this.heardAt < this.options.sessionTimeout
    return isFresh && !this.cluster.stopped.aborted ? this.roster : undefined
  }

  /** Stays in the group until the cluster is closed. Rejects with a `ConfigError` if this member may not stay. */
  async run(formerId = ''): Promise<void> {
    const { cluster } = this
    this.memberId = formerId
    const activity = `take part in group ${this.options.groupId}`
    for (let failures = 0; !cluster.stopped.aborted; ) {
      try {
        await this.step()
        failures = 0
        cluster.troubles.clear(activity)
      } catch (error) {
        if (error instanceof ConfigError || !(error instanceof SluiceError)) {
          this.roster = undefined
          throw error
        }
        if (this.recover(error)) continue
        this.coordinator = undefined
        if (++failures > QUIET_FAILURES) cluster.troubles.report(activity, error)
        await cluster.pause(Math.min(retryDelay(failures), this.heartbeatInterval))
      }
    }
  }

  /** Hands the partitions on now rather than after the session timeout. Call it once the cluster is closed. */
  async leave(): Promise<void> {
    await Promise.all([this.leaveGroup(), this.claimant.deleteToken()])
  }

  private async leaveGroup(): Promise<void> {
    const { coordinator, memberId, cluster } = this
    if (!coordinator || !memberId) return
    const link = cluster.newLink(coordinator)
    const timer = setTimeout(() => link.close(), LEAVE_TIMEOUT)
    try {
      await this.commitOffsets(link)
      await link.call('LeaveGroup', { groupId: this.options.groupId, memberId })
    } catch (error) {
      cluster.log.debug({ error: messageOf(error) }, 'could not leave the group; the session will time out')
    } finally {
      clearTimeout(timer)
      link.close()
    }
  }

  private get heartbeatInterval(): number {
    return Math.min(this.options.sessionTimeout / 3, LONGEST_HEARTBEAT)
  }

  private async step(): Promise<void> {
    const { cluster } = this
    const { groupId } = this.options
    // A coordinator that has lost its controller goes on answering heartbeats, which splits the group.
    if (!cluster.brokers.listed.some(({ address }) => address === this.coordinator)) this.coordinator = undefined
    this.coordinator ??= await findCoordinator(cluster, groupId)
    const link = cluster.link(this.coordinator, 'group')
    if (isDeepStrictEqual(this.partitionCounts(), this.joinedWith)) {
      await link.call('Heartbeat', { groupId, memberId: this.memberId, groupGenerationId: this.generation })
      this.heardAt = performance.now()
      await this.commitOffsets(link)
    } else {
      await this.join(link)
    }
    await cluster.pause(Math.min(FIRST_HEARTBEAT + (performance.now() - this.joinedAt) / 4, this.heartbeatInterval))
  }

  /** Only lag monitors read these, so a failure stops nothing. */
  private async commitOffsets(link: Link): Promise<void> {
    const member = { groupId: this.options.groupId, memberId: this.memberId, groupGenerationId: this.generation }
    await this.offsets.commit(link, member, this.owned).catch((error) => {
      this.cluster.log.debug({ error: messageOf(error) }, "could not commit the group's offsets")
    })
  }

  private async join(link: Link): Promise<void> {
    const { claimant } = this
    const { groupId, sessionTimeout } = this.options
    const topics = this.partitionCounts()
    this.joinedWith = undefined
    const claim = await claimant.claim([...new Set([...this.options.topics, ...topics.keys()])])
    const { admitted } = claimant
    const groupProtocols = [encodeMember({ topics, admitted, claim, owned: this.owned, generation: this.generation })]
    const timeouts = { sessionTimeout, rebalanceTimeout: sessionTimeout }
    const join = { groupId, memberId: this.memberId, protocolType: 'consumer', groupProtocols, ...timeouts }
    const { memberId, generationId, members } = await link.call('JoinGroup', join, sessionTimeout)
    this.memberId = memberId
    const applicants = await claimant.exposeCopies(members.map(decodeMember), claim)
    const sync = { groupId, memberId, generationId, groupAssignment: assignMembers(memberId, applicants, generationId) }
    const { memberAssignment } = await link.call('SyncGroup', sync, sessionTimeout)
    this.generation = generationId
    const { owned, verdict: given, ...roster } = decodeAssignment(memberAssignment)
    this.owned = owned

    const verdict = given ?? (await this.judgeSelf(link))
    if (!verdict) return
    await claimant.accept(verdict, claim)
    // What the leader withheld comes with the next join.
    const doubtful = given && 'doubtful' in given ? given.doubtful : [...topics.keys()]
    if (doubtful.some((topic) => topics.has(topic) && !admitted.has(topic))) return
    this.roster = { self: memberId, ...roster }
    this.heardAt = this.joinedAt = performance.now()
    this.joinedWith = topics
    this.assigned(owned)
  }

  /** In place of a leader that gave no verdict. Nothing if the group has begun to rebalance, and shows no claims. */
  private async judgeSelf(link: Link): Promise<Verdict | undefined> {
    const [{ state, members }] = (await link.call('DescribeGroups', { groupIds: [this.options.groupId] })).groups
    return state === 'Stable' ? judge(members.map(decodeMember), this.generation).get(this.memberId) : undefined
  }

  /** Returns true if the error is the coordinator's way of asking for another join. */
  private recover(error: unknown): boolean {
    const { type, memberId } = error as { type?: string; memberId?: string }
    if (memberId) {
      this.memberId = memberId
    } else if (type === 'UNKNOWN_MEMBER_ID') {
      this.memberId = ''
      this.roster = undefined
      if (this.joinedWith) {
        this.cluster.log.warn({ groupId: this.options.groupId }, 'the group dropped this member; joining again')
        this.assigned(new Map())
      }
    } else if (type !== 'REBALANCE_IN_PROGRESS' && type !== 'ILLEGAL_GENERATION') {
      return false
    }
    this.joinedWith = undefined
    return true
  }

  private partitionCounts(): Map<string, number> {
    return new Map([...this.cluster.topics].map(([name, { leaders }]) => [name, leaders.length]))
  }
}
