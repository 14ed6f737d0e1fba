import { isDeepStrictEqual } from 'node:util'
import { jsonBytes, readJson } from '../store/json.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { BOARD_FOLDER } from '../table/side-paths.ts'

/** Points to a submitted task. */
export interface Ticket {
  /** As the config names it. */
  dataset: string
  table: string
  /** The table that holds its offsets. */
  home: string
  kind: string
  number: number
  postedAt: string
}

/** By the path of the ticket. */
export type Assignments = Record<string, Ticket & { member: string }>

const TICKETS = `${BOARD_FOLDER}/tickets`
const GROUPS = `${BOARD_FOLDER}/groups`

const groupPath = (group: string) => `${GROUPS}/${escapeSegment(group)}.json`
const ticketPath = ({ table, kind, number }: Pick<Ticket, 'table' | 'kind' | 'number'>) =>
  `${TICKETS}/${escapeSegment(table)}.${kind}.${number}.json`

/**
 * Where commands, the task server and its clients hear of each other: one folder at the store's root, so that looking
 * for work costs the same however many tables there are. Nothing in it decides whether a task's commit lands.
 */
export class TaskBoard {
  constructor(private readonly root: Store) {}

  post(ticket: Ticket): Promise<void> {
    return this.root.put(ticketPath(ticket), [jsonBytes(ticket)])
  }

  remove(ticket: Parameters<typeof ticketPath>[0]): Promise<void> {
    return this.root.delete(ticketPath(ticket))
  }

  /** Oldest first. Those in `known` are not read again. */
  async tickets(known: Assignments): Promise<Ticket[]> {
    const tickets: Ticket[] = []
    for (const { path } of (await this.root.list(TICKETS)).sort((a, b) => a.modifiedAt - b.modifiedAt)) {
      const ticket = known[path] ?? (await readJson<Ticket>(this.root, path))
      if (typeof ticket?.table === 'string' && /^\w+$/.test(ticket.kind) && ticketPath(ticket) === path)
        tickets.push(ticket)
    }
    return tickets
  }

  /** Undefined while the group has no server. */
  assignments(group: string): Promise<Assignments | undefined> {
    return readJson<Assignments>(this.root, groupPath(group))
  }

  publish(group: string, assignments: Assignments): Promise<void> {
    return this.root.put(groupPath(group), [jsonBytes(assignments)])
  }

  withdraw(group: string): Promise<void> {
    return this.root.delete(groupPath(group))
  }

  /** Whether a daemon runs, or was killed. */
  async hasServer(): Promise<boolean> {
    return (await this.root.list(GROUPS)).length > 0
  }
}

interface Roster<Work> {
  members: string[]
  /** The member that reads the first partition of the work's table, if any does. */
  ownerOf(work: Work): string | undefined
}

/** Work stays where it is until that member leaves. It then goes, as new work does, to its owner or the least loaded. */
export function assign<Work>(all: Work[], roster: Roster<Work>, holderOf?: (work: Work) => string | undefined) {
  const members = new Map<Work, string>()
  const loads = new Map(roster.members.map((member) => [member, 0]))
  const loadOf = (member: string) => loads.get(member) ?? 0
  const lightest = () => roster.members.reduce((best, member) => (loadOf(member) < loadOf(best) ? member : best))
  for (const choose of [holderOf, roster.ownerOf, lightest]) {
    for (const work of all) {
      const member = members.has(work) ? undefined : choose?.(work)
      if (member === undefined || !loads.has(member)) continue
      members.set(work, member)
      loads.set(member, loadOf(member) + 1)
    }
  }
  return members
}

/** One round of the task server. All that it knows is in the store, so any member can take over. */
export async function serveTasks(board: TaskBoard, group: string, roster: Roster<Ticket>): Promise<Assignments> {
  const before = await board.assignments(group)
  const members = assign(await board.tickets(before ?? {}), roster, (ticket) => before?.[ticketPath(ticket)]?.member)
  const assignments: Assignments = {}
  for (const [ticket, member] of members) assignments[ticketPath(ticket)] = { ...ticket, member }
  if (!isDeepStrictEqual(assignments, before)) await board.publish(group, assignments)
  return assignments
}
