import type { DatasetConfig } from '../config/load.ts'
import { sleep } from '../core/clock.ts'
import { problemOf } from '../core/errors.ts'
import type { Membership, Source } from '../core/source.ts'
import { Dataset, type Lake, type LakeTable } from '../lake/lake.ts'
import { assign, serveTasks, TaskBoard, type Ticket } from '../tasks/board.ts'
import { type OpenJob, TaskClient } from '../tasks/client.ts'
import { appliesTo, openJob } from '../tasks/kind.ts'
import { isKind, KINDS, reserveOf } from '../tasks/kinds.ts'
import { OneAtATime, OVER, Period } from '../tasks/pacing.ts'
import { recurrencesFor, recurrencesOf } from '../tasks/recurrence.ts'
import { AFTER_OUTAGE, CATCH_UP, Timetable } from '../tasks/timetable.ts'
import { ALONE, firstReaderOf, membershipOf } from './membership.ts'

const IDLE_ROUND = 2000
/** One task tends to follow another, as a command goes through its tables. */
const BUSY_ROUND = 200
const STAYS_BUSY = 10_000
/** A new member gets this share of the shortest interval for its backlog, before it looks at recurring work. */
const QUIET_SHARE = 1 / 12
/** A step of the clock between two rounds that is too long to be a pause. */
const CLOCK_JUMP = 2 * 3_600_000

/** A member's part in tasks: it is a client, and the server while it leads the group. */
export class TaskService {
  private readonly board: TaskBoard
  private readonly client: TaskClient
  private readonly timetable: Timetable
  private readonly group: string
  private readonly shortest: number
  private readonly stopping = new AbortController()
  private readonly running: Promise<void>
  private tables = new Map<string, LakeTable>()
  private readonly finder: TableFinder
  private planned: { for?: Membership; version?: number } = {}
  private quiet = OVER
  private lastRoundAt = -Infinity
  private busy = OVER
  private signature = ''

  /** @param datasets those that this member lands */
  constructor(
    private readonly lake: Lake,
    private readonly datasets: DatasetConfig[],
    private readonly source: Pick<Source, 'membership'>,
  ) {
    const open: OpenJob = (name) => this.open(name)
    this.group = lake.config.kafka?.groupId ?? ALONE.self
    this.board = new TaskBoard(lake.with({ reserve: 'reporting' }).store)
    this.client = new TaskClient(this.board, open, lake)
    this.timetable = new Timetable(open, lake)
    const intervals = datasets.flatMap((dataset) => recurrencesOf('', dataset)).map(({ every }) => every)
    this.shortest = intervals.reduce((least, every) => Math.min(least, every), CATCH_UP)
    const maintained = datasets.filter((dataset) => recurrencesOf('', dataset).length > 0)
    this.finder = new TableFinder(lake, maintained, this.shortest)
    this.running = this.run()
  }

  /** Gives up what runs, for the next member to go on with. Comes before this one leaves the group. Never rejects. */
  async stop(): Promise<void> {
    this.stopping.abort()
    await this.running
    await Promise.all([this.client.stop(), this.timetable.stop()])
    const { membership } = this
    // If this fails, commands wait a few seconds for a daemon that is gone.
    if (membership && membership.self === membership.leader) await this.board.withdraw(this.group).catch(() => {})
  }

  private get membership(): Membership | undefined {
    return membershipOf(this.source)
  }

  /** A ticket's names come from the store, so only the config turns them into a table. */
  private async open(name: Parameters<OpenJob>[0]) {
    if (!isKind(name.kind) || !this.datasets.some((dataset) => dataset.name === name.dataset)) return undefined
    const kind = KINDS[name.kind]
    const known = this.tables.get(name.table)
    const tables = known?.dataset.config.name === name.dataset ? [known] : await this.lake.tables(name.dataset)
    const target = tables.find((table) => table.name === name.table && appliesTo(kind, table))
    return target && openJob(kind, target.with(reserveOf(kind)))
  }

  private async run(): Promise<void> {
    const { clock, log } = this.lake
    const { signal } = this.stopping
    let isFailing = false
    for (let pause = BUSY_ROUND; ; ) {
      await sleep(clock, pause, signal)
      if (signal.aborted) return
      try {
        this.keepTimetable()
        await this.followAssignments()
        isFailing = false
      } catch (error) {
        if (!isFailing) log.warn(problemOf(error), 'cannot look for tasks')
        isFailing = true
      }
      const isBusy = !this.membership || this.busy.lastsAt(clock.now())
      pause = Math.min(isBusy && !isFailing ? BUSY_ROUND : IDLE_ROUND, this.shortest)
    }
  }

  private async followAssignments(): Promise<void> {
    const { board, group, membership } = this
    if (!membership) return this.client.follow({}, undefined)
    const { self, leader, members } = membership
    const ownerOf = ({ dataset, home }: Ticket) => {
      const config = this.lake.config.datasets.find(({ name }) => name === dataset)
      return config && firstReaderOf(membership, new Dataset(this.lake, home, config))
    }
    const assignments =
      self === leader ? await serveTasks(board, group, { members, ownerOf }) : ((await board.assignments(group)) ?? {})
    if (this.stopping.signal.aborted) return
    const signature = Object.keys(assignments).join()
    if (signature !== this.signature) this.busy = new Period(this.lake.clock.now(), STAYS_BUSY)
    this.signature = signature
    this.client.follow(assignments, self)
  }

  private keepTimetable(): void {
    const { membership, finder, planned } = this
    const now = this.lake.clock.now()
    // A jump starts the quiet time anew: by a clock that is far ahead, vacuum would find every retention over.
    if (Math.abs(now - this.lastRoundAt) > CLOCK_JUMP) this.quiet = new Period(now, this.shortest * QUIET_SHARE)
    this.lastRoundAt = now
    if (!membership || this.quiet.lastsAt(now)) return
    if (planned.for !== membership || planned.version !== finder.version) this.plan(membership)
    finder.refresh({ all: planned.for !== membership })
    this.timetable.tick()
  }

  /** Recurring work has no ticket. Every member applies the server's rule to it, and so finds its own share. */
  private plan(membership: Membership): void {
    const { tables, version } = this.finder
    const homes = tables.filter(({ isHome }) => isHome)
    const ownerOf = ({ dataset }: LakeTable) => firstReaderOf(membership, dataset)
    const shares = [...assign(homes, { members: membership.members, ownerOf })]
    const mine = new Set(shares.flatMap(([{ name }, member]) => (member === membership.self ? name : [])))
    this.tables = new Map(tables.filter(({ dataset }) => mine.has(dataset.name)).map((table) => [table.name, table]))
    this.timetable.assign(
      [...this.tables.values()].flatMap((table) =>
        recurrencesFor(table).map((recurrence) => ({
          dataset: table.dataset.config.name,
          table: table.name,
          recurrence,
        })),
      ),
    )
    this.planned = { for: membership, version }
  }
}

interface Finding {
  dataset: DatasetConfig
  tables: LakeTable[]
  fresh: Period
  isListing: boolean
}

/** Knows the datasets' tables, of which patterns and `{record}` bring new ones. A listing that fails or hangs stops no other. */
class TableFinder {
  /** Changes whenever a listing has come in. */
  version = 0
  private readonly findings: Finding[]
  /** A listing may read the tables' logs, which takes memory. */
  private readonly oneAtATime: OneAtATime

  constructor(
    private readonly lake: Lake,
    datasets: DatasetConfig[],
    private readonly every: number,
  ) {
    this.oneAtATime = new OneAtATime(lake)
    this.findings = datasets.map((dataset) => ({ dataset, tables: [], fresh: OVER, isListing: false }))
  }

  /** In the config's order, as of each dataset's last good listing. */
  get tables(): LakeTable[] {
    return this.findings.flatMap(({ tables }) => tables)
  }

  /** Starts the listings that are due, or all. */
  refresh({ all }: { all: boolean }): void {
    const now = this.lake.clock.now()
    for (const finding of this.findings)
      if (!finding.isListing && (all || !finding.fresh.lastsAt(now))) void this.list(finding)
  }

  private async list(finding: Finding): Promise<void> {
    const { name } = finding.dataset
    const log = this.lake.log.child({ dataset: name })
    let wait = this.every
    finding.isListing = true
    try {
      finding.tables = await this.oneAtATime.run(log, () => this.lake.tables(name))
      this.version++
    } catch (error) {
      log.warn(problemOf(error), "cannot find the dataset's tables to maintain")
      wait = Math.min(wait, AFTER_OUTAGE)
    }
    finding.isListing = false
    finding.fresh = new Period(this.lake.clock.now(), wait)
  }
}
