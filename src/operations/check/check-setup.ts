import { within } from '../../core/concurrency.ts'
import { problemOf } from '../../core/errors.ts'
import { SchemaForbiddenError, type SchemaLookup } from '../../core/schema-lookup.ts'
import type { Source } from '../../core/source.ts'
import type { Store } from '../../store/store.ts'
import { checkDataset, type DatasetReport, type DatasetToCheck, type Services } from './check-dataset.ts'

export type { DatasetReport, DatasetToCheck }

export interface CheckOptions {
  store: Store
  kafka?: { address: string; source: Source }
  registry?: { address: string; lookup: SchemaLookup }
  datasets: DatasetToCheck[]
  /** Milliseconds for each service to answer. */
  timeout: number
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

class SilenceError extends Error {}

/** Reaches each service, and works out each dataset's columns. It leaves nothing behind, and joins no consumer group. */
export async function checkSetup({ store, kafka, registry, timeout, ...options }: CheckOptions): Promise<CheckReport> {
  const giveUp = (): never => {
    throw new SilenceError(`no answer within ${timeout / 1000} s`)
  }
  const inTime = <T>(work: T | Promise<T>) => within(timeout, work, giveUp)
  const [listed, asked, probed] = await Promise.allSettled([
    inTime(kafka?.source.partitions()),
    inTime(registry?.lookup.probe?.()),
    inTime(store.probe()),
  ])
  const isOpen = asked.status === 'fulfilled'
  // A registry that guards each subject may refuse the probe, and still give the datasets what they need.
  const isReached = isOpen || asked.reason instanceof SchemaForbiddenError
  const reached: Services = {
    // One that cannot be written may still be read.
    store: probed.status === 'rejected' && probed.reason instanceof SilenceError ? undefined : store,
    partitions: listed.status === 'fulfilled' ? listed.value : undefined,
    registry: registry && isReached ? { lookup: registry.lookup, isOpen } : undefined,
    inTime,
  }
  const datasets: DatasetReport[] = []
  for (const dataset of options.datasets) datasets.push(await checkDataset(dataset, reached))

  const services = [
    ...(kafka ? [serviceReport('kafka', kafka.address, listed)] : []),
    ...(registry ? [serviceReport('registry', registry.address, reached.registry?.isOpen ? undefined : asked)] : []),
    serviceReport('store', store.url, probed),
  ]
  const problems = datasets.flatMap(({ problems, tables }) => [...problems, ...tables.flatMap((each) => each.problems)])
  return { ok: problems.length === 0 && services.every(({ problem }) => !problem), services, datasets }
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
