import type { Config } from '../../config/load.ts'
import { ConfigError, SluiceError } from '../../core/errors.ts'
import type { SourcePartition } from '../../core/source.ts'
import { isChosen, type PartitionFilter, type Target } from '../../lake/target.ts'
import { chooseTargets, openTargets, type Scope, withBroker } from '../../lake/targets.ts'
import { openStore } from '../../store/open.ts'
import { Table } from '../../table/table.ts'
import { checkLetterTopic } from '../letters/query.ts'
import { type Destination, fromDeltaApp, fromGroup, type Place, toPlace } from './destinations.ts'
import { type DatasetMoves, type MovePlan, planMoves } from './set-offsets.ts'
import { type DatasetOffsets, datasetOffsets } from './show-offsets.ts'

const TRIES = 50

export type ShowOffsetsOptions = Omit<Scope, 'broker'> & PartitionFilter

/** Each partition's runs of reading, as the tables record them. It does not ask Kafka. */
export async function showOffsets(config: Config, options: ShowOffsetsOptions = {}) {
  await checkLetterTopic(config, { ...options, filter: { topic: options.topic } })
  const datasets: DatasetOffsets[] = []
  for (const target of await openTargets(config, options)) datasets.push(await datasetOffsets(target, options))
  return { datasets }
}

/** Takes exactly one of `to`, `fromGroup` and `fromDeltaApp`. */
export interface SetOffsetsOptions extends Scope, PartitionFilter {
  /** A time is in milliseconds since 1970. */
  to?: Place
  /** Where this consumer group has committed. */
  fromGroup?: string
  /** Behind the last offsets that this app of kafka-delta-ingest wrote. */
  fromDeltaApp?: string
  /** The table that the app wrote to, if not the dataset's own: an absolute path or an `s3://` URL. */
  deltaTable?: string
  /** Only partitions whose offsets have expired or whose topic was recreated; for an offset, also logs cut short. */
  ifLost?: boolean
  /** Without it, nothing is changed and the report is a preview. */
  apply?: boolean
}

export interface SetOffsetsReport {
  applied: boolean
  datasets: DatasetMoves[]
}

/** Says where partitions are read from next. Safe beside a running daemon, whose open batch it fences. */
export async function setOffsets(config: Config, options: SetOffsetsOptions): Promise<SetOffsetsReport> {
  if ([options.to, options.fromGroup, options.fromDeltaApp].filter((given) => given !== undefined).length !== 1)
    throw new ConfigError('say where to with exactly one of --to, --from-group and --from-delta-app')
  if (options.deltaTable !== undefined && options.fromDeltaApp === undefined)
    throw new ConfigError('--delta-table: applies only to --from-delta-app')

  return withBroker(config, options, async (broker) => {
    const chosen = await chooseTargets(config, options, broker)
    const all = chosen.flatMap(({ sources }) => sources).filter((source) => isChosen(options, source))
    const group = options.fromGroup === undefined ? undefined : await fromGroup(options.fromGroup, broker, all)

    async function plan({ target, sources }: (typeof chosen)[number]): Promise<MovePlan> {
      const table = await Table.open(target.store, target)
      const destination = options.to ? toPlace(options.to) : (group ?? (await deltaApp(target, table, sources)))
      return planMoves(target, table, { ...options, destination, sources })
    }

    async function deltaApp(target: Target, own: Table, sources: SourcePartition[]): Promise<Destination> {
      const { fromDeltaApp: app = '', deltaTable, topic } = options
      if (chosen.length > 1) throw new ConfigError('--from-delta-app: choose one table with --dataset or --topic')
      const table = deltaTable ? await Table.inspect(await openStore(deltaTable, config.store), target) : own
      // Only its marks are read, which no table feature changes.
      if (table.version < 0) table.assertReadable()
      const ofTopic = sources.filter((source) => isChosen({ topic }, source))
      return fromDeltaApp(app, table, ofTopic, table.id === own.id)
    }

    // All are planned first, so that a refusal for one dataset changes none.
    const plans: MovePlan[] = []
    for (const each of chosen) plans.push(await plan(each))
    for (const [index, each] of options.apply ? chosen.entries() : []) {
      for (let tries = 1; !(await plans[index].apply()); tries++) {
        if (tries === TRIES)
          throw new SluiceError(
            'FENCED',
            `${each.target.name}: a writer came first ${TRIES} times; stop it, and try again`,
          )
        plans[index] = await plan(each)
      }
    }
    return { applied: !!options.apply, datasets: plans.map(({ report }) => report) }
  })
}
