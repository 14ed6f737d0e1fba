import { expect, vi } from 'vitest'
import { audit, replayLetters, runDaemon, status } from '../../../src/index.ts'
import { openLake } from '../../../src/lake/lake.ts'
import { readPositions } from '../../../src/table/positions.ts'
import { compactTable } from '../../../src/tasks/compact/compact.ts'
import { mergeCurrent } from '../../../src/tasks/current/merge.ts'
import { updateCurrent } from '../../../src/tasks/keep-current.ts'
import { vacuumKind } from '../../../src/tasks/vacuum/kind.ts'
import { converterFor, envelopeOf, keyOf } from '../change-events.ts'
import { Process } from './processes.ts'
import { type Dice, diceOf, type Scenario, scenarioOf } from './scenario.ts'
import { type Sent, streamOf } from './streams.ts'

export const CURRENT = 'now'

/** No format reads a value that begins with this, until a replay cuts it off. */
const DAMAGE = Buffer.of(0xff)

/** Lands one seed's changes, and leaves a lake whose current table should be the model's. */
export async function play(seed: number, createLake) {
  const dice = diceOf(seed)
  const scenario = scenarioOf(seed, dice)
  const stream = streamOf(scenario, dice)
  const addedPrefix = '_kafka_'
  const dataset = {
    ...(scenario.isLogPartitioned && { addedPrefix }),
    key: scenario.key,
    parser: scenario.converter.endsWith('json') ? 'json' : 'avro',
    batch: { maxAge: '20ms', maxEvents: dice.pick([15, 1000]) },
    partitionBy: scenario.isLogPartitioned ? [{ type: 'hash', source: `${addedPrefix}offset`, buckets: 2 }] : [],
  }
  const lake = await createLake({ dataset, partitions: scenario.partitions })
  const run = new Run(lake, scenario, dice)
  const failure = await run.play(stream.events).catch((error) => error)
  await run.stop()
  return { seed, scenario, lake, failure, ...stream }
}

class Run {
  private readonly processes: Process[] = []
  private readonly daemons: Process[] = []
  private readonly writers = new Map<string, (value: object) => Buffer>()
  private readonly convert
  private readonly parseConfig

  constructor(
    private readonly lake,
    private readonly scenario: Scenario,
    private readonly dice: Dice,
  ) {
    this.convert = converterFor(lake, scenario.converter)
    this.parseConfig = lake.config
    this.loadConfig()
  }

  async play(events: Sent[]): Promise<undefined> {
    const { lake, scenario, dice } = this
    const { rounds, addedIn, isRough } = scenario
    const cuts = Array.from({ length: rounds - 1 }, () => dice.below(events.length)).sort((a, b) => a - b)
    for (let round = 0; round < rounds; round++) {
      if (round === addedIn) await this.addCurrent()
      for (const event of events.slice(cuts[round - 1], cuts[round])) this.send(event)
      await (isRough ? this.roughRound() : this.calmRound())
    }
    await this.stop()
    await lake.catchUp()
    await this.replay()
    await lake.catchUp()
    expect(this.processes.flatMap(({ failure }) => failure ?? [])).toEqual([])
    expect(lake.logs.filter(({ code }) => code === 'INTERNAL')).toEqual([])
    expect(await lake.letters()).toEqual([])
    const [audited, { datasets }] = [await audit(lake.config()), await status(lake.config())]
    expect(audited.ok, JSON.stringify(audited)).toBe(true)
    expect(datasets[0].current, JSON.stringify(datasets)).toMatchObject({ state: 'ok' })
  }

  async stop(): Promise<void> {
    await Promise.all(this.daemons.splice(0).map((daemon) => daemon.stop()))
    await Promise.all(this.processes.map(({ done }) => done))
  }

  private async addCurrent(): Promise<void> {
    const { changes, deletes, hasKeyFields, keyColumns, hasOrderBy } = this.scenario
    const orderBy = hasOrderBy ? (changes === 'upsert' ? 'version' : 'source.ts_ms') : undefined
    await this.stop()
    const keyFields = hasKeyFields ? keyColumns : undefined
    this.lake.json.datasets[0].current = { name: CURRENT, changes, deletes, keyFields, orderBy }
    this.loadConfig()
  }

  /** Parsing it for each call would take a fifth of the time. */
  private loadConfig(): void {
    const config = this.parseConfig()
    this.lake.config = () => config
  }

  private send({ name, key, value, keyColumns, columns, partition, timestamp }: Sent): void {
    const { scenario, dice } = this
    const write = (part, struct, fields) => {
      const id = JSON.stringify(struct)
      if (!this.writers.has(id)) this.writers.set(id, this.convert(`events-${part}`, struct))
      return this.writers.get(id)(fields)
    }
    const struct =
      scenario.changes === 'upsert' ? { name: 'shop.Row', fields: columns } : envelopeOf(columns, scenario.connector)
    const isPlain = scenario.changes === 'upsert' && scenario.key !== 'decoded'
    const body = value && write('value', struct, value)
    const message = {
      key: key && (isPlain ? Buffer.from(name) : write('key', keyOf(keyColumns), key)),
      value: body && dice.chance(scenario.lateShare) ? Buffer.concat([DAMAGE, body]) : body,
      timestamp,
    }
    this.lake.send([message], partition)
  }

  private async calmRound(): Promise<void> {
    await this.lake.catchUp()
    for (const chore of this.chores()) await chore()
    if (this.dice.chance(0.2)) await this.vacuum()
  }

  private async roughRound(): Promise<void> {
    const { lake, dice } = this
    const chores = () => [...this.chores(), ...this.chores()].map((chore) => this.spawn(chore, 12))
    const early = chores()
    const ends = await Promise.all(lake.topic.map(async (partition) => (await partition.range()).end))
    const hasLanded = async () => {
      this.keepDaemons()
      const positions = [...readPositions(await lake.table()).values()]
      expect(ends.map((_, at) => positions.find(({ partition }) => partition === at)?.next ?? 0)).toEqual(ends)
    }
    await vi.waitFor(hasLanded, { timeout: 60_000, interval: 20 })
    const all = [...early, ...chores()]
    if (dice.chance(0.5)) await Promise.all(all.map(({ done }) => done))
    if (dice.chance(0.15)) await this.stop().then(() => this.vacuum())
  }

  /** The two share the partitions, or both take all, as after a rebalance that one has missed. */
  private keepDaemons(): void {
    const { lake, daemons } = this
    for (const seat of [0, 1]) {
      if (daemons[seat] && !daemons[seat].isKilled && !daemons[seat].hasEnded) continue
      const own = this.dice.chance(0.3) ? lake.topic : lake.topic.filter((_, at) => at % 2 === seat)
      const source = { start: async (assign) => assign(own), partitions: async () => lake.topic, stop: async () => {} }
      daemons[seat] = this.spawn((signal) => runDaemon(lake.config(), { log: lake.log, source, signal }), 80)
    }
  }

  /** Every other one is killed, if it writes for long enough. */
  private spawn(work, mostWrites: number): Process {
    const { chance, below } = this.dice
    const process = new Process(work, chance(0.5) ? below(mostWrites) : Infinity)
    this.processes.push(process)
    return process
  }

  private chores(): ((signal?: AbortSignal) => Promise<unknown>)[] {
    const { chance, below } = this.dice
    const compact = (at: number) => async (signal) => {
      const table = await (await this.tables())[at]?.open()
      if (table?.files.size) await compactTable(table, { compression: 'snappy', signal })
    }
    const merge = async (signal) => updateCurrent((await this.tables())[0].dataset, { signal })
    // As if the batch were too large for memory.
    const mergeInSteps = async (signal) => {
      const [{ dataset }, target] = await this.tables()
      const [current, log] = [await target?.open(), await dataset.open()]
      const config = { ...dataset.config.current, compression: 'none' }
      if (current && log.version >= 0)
        await mergeCurrent({ config, log, current, logger: this.lake.log, dataset: dataset.name, signal, memory: 1 })
    }
    const share = 1 + below(3)
    const replay = () => this.replay((offset) => offset % share === 0)
    return [compact(0), merge, compact(1), replay, mergeInSteps].filter(() => chance(0.4))
  }

  /** The log, and the current table if there is one yet. */
  private async tables() {
    return (await openLake(this.lake.config(), { log: this.lake.log })).tables()
  }

  private replay(isWanted = (_offset: number) => true) {
    const transform = ({ offset, value }) =>
      isWanted(Number(offset)) ? { value: value.subarray(DAMAGE.length) } : null
    return replayLetters(this.lake.config(), { transform, apply: true })
  }

  /** Keeps no history that it need not. */
  private async vacuum(): Promise<void> {
    for (const target of await this.tables()) {
      const table = await target.open()
      if (table.version >= 0) await vacuumKind.work({ target, table, parameters: { retention: 0, logRetention: 0 } })
    }
  }
}
