import type { CauseCode, CauseKind } from '../core/errors.ts'
import type { CauseDigest } from './digest.ts'
import { type LetterFilter, NONE, wordingOf } from './filter.ts'
import type { SharedCause } from './stored-letter.ts'

interface CauseName {
  code: CauseCode
  schemaId?: string
  path?: string
  /** Where there is no schema, only the message tells one kind from another. */
  wording?: string
}

/** Letters of one topic that share a kind of cause. */
export interface CauseGroup extends CauseName {
  /** Absent, like `schemaId` and `path`, from the group that takes the rest of a code once there are too many. */
  topic?: string
  /** For the failures of a replay that leaves the letters their own cause: that cause. */
  stored?: CauseName
  /** Only if all of the letters have this one. */
  kind?: CauseKind
  count: number
  /** The first few different messages, and how many letters have each. */
  messages: { message: string; count: number }[]
  /** The span of the events' timestamps, in milliseconds; null if none has one. */
  first: number | null
  last: number | null
  /** The id of one of the letters. */
  example: string
}

/** A topic of garbage names another schema in every event. */
const MOST_GROUPS = 1000
const MOST_MESSAGES = 5

/** Counts letters by cause, in bounded memory. The groups are plain JSON. */
export class CauseGroups {
  private readonly byKey = new Map<string, CauseGroup>()
  private last: { topic: string; cause: SharedCause; stored: SharedCause | undefined; group: CauseGroup } | undefined

  /** Keeps `groups` up to date. */
  constructor(readonly groups: CauseGroup[] = []) {
    for (const group of groups) this.byKey.set(keyOf(group), group)
  }

  add(
    topic: string,
    digest: Pick<CauseDigest, 'cause' | 'count' | 'earliest' | 'latest'>,
    example: () => string,
    stored?: SharedCause,
  ): void {
    const { cause, count, earliest, latest } = digest
    const { message } = cause
    const group = this.groupOf(topic, cause, stored, example)
    group.kind = group.count === 0 || group.kind === cause.kind ? cause.kind : undefined
    group.count += count
    if (earliest <= latest) {
      group.first = Math.min(group.first ?? Infinity, earliest)
      group.last = Math.max(group.last ?? -Infinity, latest)
    }
    const known = group.messages.find((each) => each.message === message)
    if (known) known.count += count
    else if (group.messages.length < MOST_MESSAGES) group.messages.push({ message, count })
  }

  private groupOf(
    topic: string,
    cause: SharedCause,
    stored: SharedCause | undefined,
    example: () => string,
  ): CauseGroup {
    const { last } = this
    if (last?.topic === topic && isAlike(last.cause, cause) && isAlike(last.stored, stored)) return last.group
    const { code } = cause
    const own = { topic, ...nameOf(cause), stored: stored && nameOf(stored) }
    const rest = { code, stored: stored && { code: stored.code } }
    const group =
      this.byKey.get(keyOf(own)) ??
      (this.groups.length < MOST_GROUPS
        ? this.open(own, example())
        : (this.byKey.get(keyOf(rest)) ?? this.open(rest, example())))
    this.last = { topic, cause, stored, group }
    return group
  }

  private open(name: GroupName, example: string): CauseGroup {
    const group: CauseGroup = { ...name, count: 0, messages: [], first: null, last: null, example }
    this.byKey.set(keyOf(name), group)
    this.groups.push(group)
    return group
  }
}

type GroupName = CauseName & Pick<CauseGroup, 'topic' | 'stored'>

function nameOf({ code, schemaId, path, message }: SharedCause): CauseName {
  return { code, schemaId, path, wording: schemaId === undefined ? wordingOf(message) : undefined }
}

const isAlike = (a: SharedCause | undefined, b: SharedCause | undefined) =>
  a?.code === b?.code && a?.schemaId === b?.schemaId && a?.path === b?.path && a?.message === b?.message

const keyOf = ({ code, topic, schemaId, path, wording, stored }: GroupName): string =>
  [code, topic, schemaId, path, wording, stored && keyOf(stored)].join('\0')

/** Finds the group's letters as they are stored. */
export function filterOfGroup(group: GroupName): LetterFilter {
  const { topic } = group
  const { code, schemaId = NONE, path = NONE, wording } = group.stored ?? group
  return topic === undefined ? { cause: code } : { topic, cause: code, schemaId, field: path, message: wording }
}

export const largestFirst = (a: { count: number }, b: { count: number }) => b.count - a.count
