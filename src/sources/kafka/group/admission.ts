import { randomUUID } from 'node:crypto'
import { mapLimited, within } from '../../../core/concurrency.ts'
import { ConfigError } from '../../../core/errors.ts'
import type { Cluster } from '../cluster.ts'
import { fetchGroupOffsets } from './offsets.ts'

// Admission keeps two deployments that share a group id by mistake from splitting a topic. Each would get some of its
// partitions, and each table would silently lack the rest.
//
// 1. With every join a member sends a claim: its store's id, and the tables in which it lands each topic.
// 2. The group's leader judges the claims, oldest deployment first. The first claim to a topic holds it. A member that
//    wants the topic for another store or table is refused, and stops with a `ConfigError`. A member may have more of a
//    topic's tables, or fewer, as while a dataset is rolled out. The topic then goes only to those that have them all.
// 3. A copy of a store has the same id. So a newcomer also puts a random token into its store and names it in the claim.
//    If the leader has that id but cannot find the token, the newcomer has a copy, and is judged as another store.
// 4. Members of the first release send no claim. A topic that one of them reads is withheld from a newcomer, which then
//    looks for itself: if the group has offsets for the topic and its own table has none, the topic lands elsewhere.
//    Otherwise it joins again, admitted.
// 5. A leader of the first release gives no verdict, and assigns only topics that a member is already admitted for. The
//    member then fetches the claims from the coordinator and judges itself, by the same function.

/** Where a member lands its topics. */
export interface Claim {
  /** The store's id. */
  store: string
  /** For each topic that it subscribes to, whether or not that exists: its tables, as `listOf` writes them. */
  tables: [topic: string, table: string][]
  /** The generation of the group in which its deployment came. A newcomer has none. */
  since?: number
  /** What a newcomer has put into its store, for the leader to find. */
  token?: string
}

/** No table's name holds a comma. */
const listOf = (tables: string[]) => tables.toSorted().join(', ')

const hasAll = (list: string, part: string) => part.split(', ').every((table) => list.split(', ').includes(table))

export interface Applicant {
  id: string
  /** The topics that it has been let in for. */
  admitted: Set<string>
  /** Members of the first release make none. */
  claim?: Claim
}

/** The topic that another deployment reads, and the table if that is in the same store. */
export interface Refusal {
  topic: string
  table?: string
}

export type Verdict =
  | { refusal: Refusal }
  | {
      since: number
      /** Withheld, as members without a claim read them: it must first look whether those land them in its tables. */
      doubtful: string[]
    }

/** Gives each topic to the deployment that came first, and refuses the others. The order of applicants has no effect. */
export function judge(applicants: Applicant[], generation: number): Map<string, Verdict> {
  const unclaimed = new Set(applicants.flatMap(({ claim, admitted }) => (claim ? [] : [...admitted])))
  const holders = new Map<string, { store: string; table: string; since: number }>()
  const verdicts = new Map<string, Verdict>()
  const claimants = applicants.flatMap(({ claim, ...member }) => (claim ? { ...member, ...claim } : []))
  for (const { id, admitted, store, tables, since: own = generation } of claimants.sort(bySeniority)) {
    const contested = tables.find(([topic, table]) => {
      const holder = holders.get(topic)
      return holder && (holder.store !== store || !(hasAll(holder.table, table) || hasAll(table, holder.table)))
    })
    if (contested) {
      const [topic] = contested
      const holder = holders.get(topic)
      verdicts.set(id, { refusal: { topic, table: holder?.store === store ? holder.table : undefined } })
      continue
    }
    // A deployment keeps its rank when its members are replaced one by one.
    const since = tables.reduce((first, [topic]) => Math.min(first, holders.get(topic)?.since ?? first), own)
    for (const [topic, table] of tables) {
      const known = holders.get(topic)?.table ?? table
      holders.set(topic, { store, table: hasAll(known, table) ? known : table, since })
    }
    const doubtful = tables.flatMap(([topic]) => (unclaimed.has(topic) && !admitted.has(topic) ? topic : []))
    verdicts.set(id, { since, doubtful })
  }
  return verdicts
}

/** For the members that have been let in: the topics of which each lacks a table that another has. */
export function partlyLanded(members: Applicant[]): Map<string, Set<string>> {
  const longest = new Map<string, number>()
  // Of two lists of one topic, one holds the other.
  for (const [topic, list] of members.flatMap(({ claim }) => claim?.tables ?? []))
    longest.set(topic, Math.max(list.length, longest.get(topic) ?? 0))
  const topicsOf = ({ tables }: Claim) =>
    tables.flatMap(([topic, list]) => (list.length === longest.get(topic) ? [] : topic))
  return new Map(members.map(({ id, claim }) => [id, new Set(claim && topicsOf(claim))]))
}

/** Ties do not go by member id, which would have two deployments of several members turn each other out. */
function bySeniority(a: Claim, b: Claim): number {
  const [first, second] = [a, b].map(({ since }) => since ?? Number.MAX_SAFE_INTEGER)
  if (first !== second) return first - second
  if (a.store !== b.store) return a.store < b.store ? -1 : 1
  const [left, right] = [a, b].map(({ tables }) => String(tables))
  return left < right ? -1 : left > right ? 1 : 0
}

/** The whole group waits while a member asks its store. */
const STORE_PATIENCE = 500
const TOKENS_AT_ONCE = 16

/** Where a member's events go. */
export interface Deployment {
  /** The same by whatever path the store is reached. A copy of the store has it too. */
  storeId(): Promise<string>
  tablesOf(topic: string): string[]
  /** Whether one of the topic's tables has a position in any of its partitions. */
  hasRead(topic: string): Promise<boolean>
  /** Short-lived files, which tell a store from its copy. */
  tokens: {
    put(token: string): Promise<void>
    has(token: string): Promise<boolean>
    delete(token: string): Promise<void>
  }
}

/** One member's side of admission to the group. */
export class Claimant {
  /** The topics that it has been let in for. */
  admitted = new Set<string>()
  private store: string | undefined
  private since: number | undefined
  private token: Promise<string | undefined> | undefined

  constructor(
    private readonly cluster: Cluster,
    private readonly groupId: string,
    private readonly deployment: Deployment,
  ) {}

  /** Rejects while the store has never answered. */
  async claim(topics: string[]): Promise<Claim> {
    const { deployment, since } = this
    // It is read anew, as a store that was emptied gets another.
    const read = deployment.storeId()
    const store = await (this.store === undefined ? read : orElse(read, this.store))
    this.store = store
    if (since === undefined) this.token ??= this.putToken()
    const tables = topics.toSorted().map((topic): [string, string] => [topic, listOf(deployment.tablesOf(topic))])
    return { store, tables, since, token: await this.token }
  }

  /** For the leader: gives another store's id to the newcomers that want its topics for a copy of its store. */
  exposeCopies<Member extends Applicant>(members: Member[], own: Claim): Promise<Member[]> {
    const topics = new Map(own.tables)
    return mapLimited(members, TOKENS_AT_ONCE, async (member) => {
      const { claim } = member
      if (!claim?.token || claim.store !== own.store || !claim.tables.some(([topic]) => topics.has(topic)))
        return member
      const isHere = await orElse(this.deployment.tokens.has(claim.token), true)
      return isHere ? member : { ...member, claim: { ...claim, store: `${claim.store} copy` } }
    })
  }

  /** Throws a `ConfigError` if this member must go. */
  async accept(verdict: Verdict, claim: Claim): Promise<void> {
    if ('refusal' in verdict) throw this.refused(verdict.refusal)
    const topic = await this.landedElsewhere(verdict.doubtful)
    if (topic !== undefined) throw this.refused({ topic })
    this.since = verdict.since
    this.admitted = new Set(claim.tables.map(([topic]) => topic))
    await this.deleteToken()
  }

  /** Never rejects: a token that stays does no harm. */
  async deleteToken(): Promise<void> {
    const token = await this.token
    this.token = undefined
    if (token) await orElse(this.deployment.tokens.delete(token), undefined)
  }

  /** A full disk must not keep a member out, since it is the members that free space. */
  private putToken(): Promise<string | undefined> {
    const token = randomUUID()
    return this.deployment.tokens.put(token).then(
      () => token,
      () => undefined,
    )
  }

  /** The group hears of an offset only once a table holds it. If that is not this member's table, it is another. */
  private async landedElsewhere(topics: string[]): Promise<string | undefined> {
    if (topics.length === 0) return undefined
    const landed = new Set((await fetchGroupOffsets(this.cluster, this.groupId)).map(({ topic }) => topic))
    for (const topic of topics) if (landed.has(topic) && !(await this.deployment.hasRead(topic))) return topic
    return undefined
  }

  private refused({ topic, table }: Refusal): ConfigError {
    const theirs = table === undefined ? 'another store' : `the table${table.includes(',') ? 's' : ''} ${table}`
    return new ConfigError(
      `kafka.groupId: another deployment in the group "${this.groupId}" lands the topic ${topic} in ${theirs}, so ` +
        `${listOf(this.deployment.tablesOf(topic))} would get only some of its partitions. ` +
        'Give this deployment a kafka.groupId of its own, or stop the other first',
    )
  }
}

/** The store's answer, or the fallback if it fails or is slow. */
const orElse = <T>(answer: Promise<T>, fallback: T) =>
  within(STORE_PATIENCE, answer, () => fallback).catch(() => fallback)
