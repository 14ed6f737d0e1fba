import type { Config } from '../../config/load.ts'
import { NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { byPartition, type PartitionName } from '../../core/source.ts'
import { type Dataset, openLake } from '../../lake/lake.ts'
import { epochsByPartition } from '../../table/epochs.ts'
import type { Tallies } from '../../table/positions.ts'
import { checkLetterTopic } from '../letters/resolve-query.ts'
import { isChosen, type PartitionFilter, type Selection } from '../scope.ts'
import { type Jumps, jumpsOf } from './jumps.ts'

/** One unbroken run of reading: the offsets from `start` up to `next`, and what ingest made of their events. */
export interface EpochOffsets extends Tallies {
  epoch: number
  topicId: string
  start: string
  next: string
}

export interface PartitionOffsets extends PartitionName, Jumps {
  /** The next one to read. */
  offset: string
  /** Oldest first. */
  epochs: EpochOffsets[]
}

export interface DatasetOffsets {
  dataset: string
  /** -1 until the table exists. */
  version: number
  partitions: PartitionOffsets[]
  /** Why the table cannot be read, or its offsets believed. */
  problem?: Problem
}

export type ShowOffsetsOptions = Selection & PartitionFilter

/** Each partition's runs of reading, as the tables record them. It does not ask Kafka. */
export async function showOffsets(config: Config, options: ShowOffsetsOptions = {}) {
  const datasets: DatasetOffsets[] = []
  const lake = await openLake(config, { log: options.log })
  await checkLetterTopic(lake, options.topic, options)
  for (const dataset of await lake.datasets(options.dataset)) datasets.push(await datasetOffsets(dataset, options))
  return { datasets }
}

async function datasetOffsets(dataset: Dataset, filter: PartitionFilter): Promise<DatasetOffsets> {
  const table = await dataset.inspect()
  try {
    table.assertReadable()
    // A damaged log may have lost marks, and those that remain would show wrong offsets.
    if (table.isDamaged) table.assertWritable()
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
    return { dataset: dataset.name, version: table.version, partitions: [], problem: problemOf(error) }
  }
  const partitions = [...epochsByPartition(table).values()]
    .filter(([first]) => isChosen(filter, first))
    .map((positions) => {
      const { topic, partition, next } = positions[positions.length - 1]
      const epochs = positions.map(({ epoch, topicId, start, next, tallies }) => ({
        ...{ epoch, topicId, start: String(start), next: String(next) },
        ...tallies,
      }))
      return { topic, partition, offset: String(next), epochs, ...jumpsOf(positions) }
    })
  return { dataset: dataset.name, version: table.version, partitions: partitions.sort(byPartition) }
}
