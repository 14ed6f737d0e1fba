// Members that share a topic split its partitions, so they must all land it in the same table.

/** Where a member lands its topics. */
export interface Claim {
  /** The store's id. */
  store: string
  /** The table of each topic that it subscribes to, whether or not that exists. */
  tables: [topic: string, table: string][]
  /** The generation of the group in which its deployment came. A newcomer has none. */
  since?: number
  /** What a newcomer has put into its store, for the leader to find. */
  token?: string
}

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

/** Gives each topic to the deployment that came first, and refuses the others. Whoever works it out gets the same. */
export function judge(applicants: Applicant[], generation: number): Map<string, Verdict> {
  const unclaimed = new Set(applicants.flatMap(({ claim, admitted }) => (claim ? [] : [...admitted])))
  const holders = new Map<string, { store: string; table: string; since: number }>()
  const verdicts = new Map<string, Verdict>()
  const claimants = applicants.flatMap(({ claim, ...member }) => (claim ? { ...member, ...claim } : []))
  for (const { id, admitted, store, tables, since: own = generation } of claimants.sort(bySeniority)) {
    const contested = tables.find(([topic, table]) => {
      const holder = holders.get(topic)
      return holder && (holder.store !== store || holder.table !== table)
    })
    if (contested) {
      const [topic] = contested
      const holder = holders.get(topic)
      verdicts.set(id, { refusal: { topic, table: holder?.store === store ? holder.table : undefined } })
      continue
    }
    // A deployment keeps its rank when its members are replaced one by one.
    const since = tables.reduce((first, [topic]) => Math.min(first, holders.get(topic)?.since ?? first), own)
    for (const [topic, table] of tables) holders.set(topic, { store, table, since })
    const doubtful = tables.flatMap(([topic]) => (unclaimed.has(topic) && !admitted.has(topic) ? topic : []))
    verdicts.set(id, { since, doubtful })
  }
  return verdicts
}

/** Ties do not go by member id, which would have two deployments of several members turn each other out. */
function bySeniority(a: Claim, b: Claim): number {
  const [first, second] = [a, b].map(({ since }) => since ?? Number.MAX_SAFE_INTEGER)
  if (first !== second) return first - second
  if (a.store !== b.store) return a.store < b.store ? -1 : 1
  const [left, right] = [a, b].map(({ tables }) => String(tables))
  return left < right ? -1 : left > right ? 1 : 0
}
