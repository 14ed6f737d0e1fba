import type { Config } from '../../config/load.ts'
import { problemOf } from '../../core/errors.ts'
import { SchemaForbiddenError } from '../../core/schema-lookup.ts'
import { kafkaSource } from '../../lake/kafka.ts'
import { openLake } from '../../lake/lake.ts'
import { selectDatasets } from '../../lake/tables.ts'
import { checkDataset, type DatasetReport, inTime, type Services, SilenceError } from './check-dataset.ts'

export interface CheckOptions {
  /** Only this dataset. */
  dataset?: string
}

export interface ServiceReport {
  name: 'kafka' | 'registry' | 'store'
  address: string
  problem?: string
  /** A command to paste. */
  remedy?: string
}

export interface CheckReport {
  ok: boolean
  services: ServiceReport[]
  datasets: DatasetReport[]
}

/** Reaches broker, registry and store, and works out each table's columns. It leaves nothing behind, and joins no group. */
export async function check(config: Config, { dataset: only }: CheckOptions = {}): Promise<CheckReport> {
  const { kafka, schemaRegistry } = config
  // It has no log, as the report says all that one would.
  const lake = await openLake(config, { threads: config.workers })
  const selected = selectDatasets(config, only)
  const sinks = []
  for (const dataset of selected) sinks.push(await lake.load(dataset))
  const lookup = schemaRegistry && (await lake.schemas()).lookup
  const source = kafka && (await kafkaSource(lake, selected))
  try {
    const [listed, asked, probed] = await Promise.allSettled([
      inTime(source?.partitions()),
      inTime(lookup?.probe?.()),
      inTime(lake.store.probe()),
    ])
    const isOpen = asked.status === 'fulfilled'
    // A registry that guards each subject may refuse the probe, and still give the datasets what they need.
    const isReached = isOpen || asked.reason instanceof SchemaForbiddenError
    const reached: Services = {
      // One that cannot be written may still be read.
      hasStore: !(probed.status === 'rejected' && probed.reason instanceof SilenceError),
      partitions: listed.status === 'fulfilled' ? listed.value : undefined,
      registry: lookup && isReached ? { lookup, isOpen } : undefined,
    }
    const datasets: DatasetReport[] = []
    for (const [at, dataset] of selected.entries()) datasets.push(await checkDataset(lake, dataset, sinks[at], reached))

    // Origins alone, as a URL may hold a password.
    const origins = schemaRegistry?.url.map((url) => new URL(url).origin).join(', ')
    const services = [
      ...(kafka ? [serviceReport('kafka', kafka.brokers.join(', '), listed)] : []),
      ...(origins ? [serviceReport('registry', origins, reached.registry?.isOpen ? undefined : asked)] : []),
      serviceReport('store', lake.store.url, probed),
    ]
    const isSound = datasets.flatMap((each) => [each, ...each.tables]).every(({ problems }) => problems.length === 0)
    return { ok: isSound && services.every(({ problem }) => !problem), services, datasets }
  } finally {
    await source?.stop()
  }
}

function serviceReport(
  name: ServiceReport['name'],
  address: string,
  probe?: PromiseSettledResult<unknown>,
): ServiceReport {
  if (probe?.status !== 'rejected') return { name, address }
  const { reason, remedy } = problemOf(probe.reason)
  return { name, address, problem: reason, remedy }
}
