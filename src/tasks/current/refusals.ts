import { NeedsAttentionError } from '../../core/errors.ts'
import type { ChangeTable, Group } from './change-table.ts'
import { FAULTY, IGNORED, NO_CHANGE, TRUNCATE, UNORDERED, UNPLACED } from './changes.ts'
import { KEYLESS } from './keys.ts'

// Ingest makes letters of the events that cannot be applied, so only a log's history has them as rows.

export const isRefused = (kind: number, hasKey: boolean) =>
  !(kind & IGNORED) && (!!(kind & FAULTY) || !(hasKey || kind & TRUNCATE))

/** Rejects as a merge of the whole log would. */
export async function checkHistory(log: ChangeTable): Promise<void> {
  await log.each(await log.groupsOf(), async (group, kept) => {
    const [{ starts }, { kinds }] = [await log.keys(group, kept), await log.changes(group, kept)]
    const at = kinds.findIndex((kind, at) => isRefused(kind, starts[at] !== KEYLESS))
    if (at >= 0) throw await refusal(group, kept ? kept[at] : at, kinds[at])
  })
}

export async function refusal(group: Group, row: number, kind: number): Promise<NeedsAttentionError> {
  const { of: log, file } = group
  const { topic, partition, offset } = log.columns.added
  const leaves = kind & UNPLACED ? [] : ([topic, partition, offset] as number[])
  const [name, ...numbers] = await log.read(group, (stored) => stored.values(leaves, Uint32Array.of(row)))
  const what = name
    ? `the event at ${name.bytesAt(0)}/${numbers[0].valueAt(0)}, offset ${numbers[1].valueAt(0)},`
    : `a row of ${file.path}`
  const faults: [kind: number, string][] = [
    [UNPLACED, 'is not from Kafka, so its order cannot be told'],
    [NO_CHANGE, "is none of Debezium's changes"],
    [UNORDERED, 'has no value for current.orderBy'],
  ]
  const fault = faults.find(([each]) => kind & each)?.[1] ?? 'has no key'
  return new NeedsAttentionError(
    `${what} in ${log.table.store.url} ${fault}: check the settings of current, or set current.keyless to "skip" to leave such rows out`,
  )
}
