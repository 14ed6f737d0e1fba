import { sumOf } from '../../core/sum.ts'
import { isSameTopic } from '../../core/topic-id.ts'
import { NO_EPOCH } from './batch-header.ts'
import type { Broker, TopicMetadata } from './metadata-request.ts'

/** What one broker says of the cluster. One that has lost its controller goes on saying what it last heard. */
export interface View {
  address: string
  brokers: Broker[]
  /** The subscribed topics that it knows. */
  topics: Map<string, TopicMetadata>
}

export interface Verdict {
  view: View
  /** The topics to which an equally credible view gives another id. */
  disputed: Set<string>
}

export const lists = (view: View, address: string) => view.brokers.some((broker) => broker.address === address)

/** The view that is furthest on. Of equals, the first. */
export function freshest(views: View[]): Verdict {
  const current = preferring(views, (view) => !views.some((other) => hasOlderEpoch(view, other)))
  // The controller takes a broker that it does not hear from off the list, also where no epoch shows it.
  const members = preferring(current, ({ address }) => current.every((other) => lists(other, address)))
  const [view] = members.toSorted((a, b) => partitionCount(b) - partitionCount(a))
  const disputed = [...view.topics.values()].filter(({ name, id }) =>
    members.some(({ topics }) => !isSameTopic(id, topics.get(name)?.id ?? id)),
  )
  return { view, disputed: new Set(disputed.map(({ name }) => name)) }
}

/** Whether a view may be from before another: it has an older leader, or lacks one of the other's partitions. */
export function mayPrecede(view: View, other: View): boolean {
  const lacks = ({ name, id, leaders }: TopicMetadata) => {
    const own = view.topics.get(name)
    return !own || !isSameTopic(own.id, id) || own.leaders.length < leaders.length
  }
  return hasOlderEpoch(view, other) || [...other.topics.values()].some(lacks)
}

function hasOlderEpoch(view: View, other: View): boolean {
  return [...view.topics.values()].some(({ name, id, leaders }) => {
    const same = other.topics.get(name)
    if (!same || !isSameTopic(id, same.id)) return false
    return leaders.some(({ epoch }, index) => epoch !== NO_EPOCH && epoch < (same.leaders[index]?.epoch ?? NO_EPOCH))
  })
}

const partitionCount = ({ topics }: View) => sumOf([...topics.values()], ({ leaders }) => leaders.length)

/** Those that pass the test, or all if none does. */
function preferring(views: View[], test: (view: View) => boolean): View[] {
  const passed = views.filter(test)
  return passed.length > 0 ? passed : views
}
