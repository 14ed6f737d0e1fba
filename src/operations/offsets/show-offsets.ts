import type { Config } from '../../config/load.ts'
import { NeedsAttentionError, type Problem, problemOf } from '../../core/errors.ts'
import { byPartition, type PartitionName } from '../../core/source.ts'
import { isChosen, type OffsetSpan, type PartitionFilter, type Target } from '../../lake/target.ts'
import { openTargets, type Scope } from '../../lake/targets.ts'
import type { Tallies } from '../../table/positions.ts'
import { Table } from '../../table/table.ts'
import { checkLetterTopic } from '../letters/query.ts'
import { gapsOf, overlapsOf, readHistory } from './epochs.ts'

/** One unbroken run of reading: the offsets from `start` up to `next`, and what ingest made of their events. */
export interface EpochOffsets extends Tallies {
  epoch: number
  topicId: string
  start: string
  next: string
}

export interface PartitionOffsets extends PartitionName {
  /** The next one to read. */
  offset: string
  /** Oldest first. */
  epochs: EpochOffsets[]
  /** Passed over by `offsets set`. */
  gaps: OffsetSpan[]
  /** Read in more than one epoch: after a rewind, or a log that was cut short. */
  overlaps: OffsetSpan[]
}

export interface DatasetOffsets {
  dataset: string
  /** -1 until the table exists. */
  version: number
  partitions: PartitionOffsets[]
  /** Why the table cannot be read, or its offsets believed. */
  problem?: Problem
}

export type ShowOffsetsOptions = Omit<Scope, 'broker'> & PartitionFilter

/** Each partition's runs of reading, as the tables record them. It does not ask Kafka. */
export async function showOffsets(config: Config, options: ShowOffsetsOptions = {}) {
  await checkLetterTopic(config, { ...options, filter: { topic: options.topic } })
  const datasets: DatasetOffsets[] = []
  for (const target of await openTargets(config, options)) datasets.push(await datasetOffsets(target, options))
  return { datasets }
}

async function datasetOffsets(target: Target, filter: PartitionFilter): Promise<DatasetOffsets> {
  const table = await Table.inspect(target.store, target)
  try {
    table.assertReadable()
    // What is left of its marks would pass for its offsets.
    if (table.isDamaged) table.assertWritable()
  } catch (error) {
    if (!(error instanceof NeedsAttentionError)) throw error
    return { dataset: target.name, version: table.version, partitions: [], problem: problemOf(error) }
  }
  const partitions = [...readHistory(table).values()]
    .filter(([first]) => isChosen(filter, first))
    .map((positions) => {
      const { topic, partition, next } = positions[positions.length - 1]
      const epochs = positions.map(({ epoch, topicId, start, next, tallies }) => ({
        ...{ epoch, topicId, start: String(start), next: String(next) },
        ...tallies,
      }))
      return {
        topic,
        partition,
        offset: String(next),
        epochs,
        gaps: gapsOf(positions),
        overlaps: overlapsOf(positions),
      }
    })
  return { dataset: target.name, version: table.version, partitions: partitions.sort(byPartition) }
}
