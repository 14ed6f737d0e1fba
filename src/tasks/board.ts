import { jsonBytes, readJson } from '../store/json.ts'
import { escapeSegment } from '../store/paths.ts'
import type { Store } from '../store/store.ts'
import { isKind, TASKS_FOLDER, type TaskKind } from './task.ts'

/** Points to a submitted task. */
export interface Ticket {
  /** As the config names it. */
  dataset: string
  table: string
  /** The table that holds its offsets. */
  home: string
  kind: TaskKind
  number: number
  postedAt: string
}

export interface Assignment extends Ticket {
  member: string
}

/** By the path of the ticket. */
export type Assignments = Record<string, Assignment>

const TICKETS = `${TASKS_FOLDER}/tickets`
const GROUPS = `${TASKS_FOLDER}/groups`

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

  /** By path, oldest first. Those in `known` are not read again. */
  async tickets(known: Assignments): Promise<Map<string, Ticket>> {
    const tickets = new Map<string, Ticket>()
    for (const { path } of (await this.root.list(TICKETS)).sort((a, b) => a.modifiedAt - b.modifiedAt)) {
      const ticket = known[path] ?? (await readJson<Ticket>(this.root, path))
      if (typeof ticket?.table === 'string' && isKind(ticket.kind) && ticketPath(ticket) === path)
        tickets.set(path, ticket)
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
