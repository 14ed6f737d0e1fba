import { SchemaForbiddenError, type SchemaLookup } from '../../core/schema-lookup.ts'
import type { SourcePartition } from '../../core/source.ts'
import { eventFormat } from '../../formats/formats.ts'
import type { SchemaResolver } from '../../formats/schema-resolver.ts'
import type { ExpectedSchema } from './check-table.ts'

interface SubjectToCheck {
  subject: string
  /** Those of its topic. */
  partitions: SourcePartition[]
  resolver: SchemaResolver
  /** An id that the topic's table has met. */
  knownId: string | undefined
}

interface SubjectReport {
  schema?: ExpectedSchema
  note?: string
  /** Whether the registry let the credentials see anything. */
  isAnswered: boolean
}

const SAMPLED_PARTITIONS = 3
const SAMPLED_EVENTS = 100

/** Rejects if the events that the subject stands for could not be read. */
export async function checkSubject(lookup: SchemaLookup, target: SubjectToCheck): Promise<SubjectReport> {
  const { subject } = target
  try {
    const newest = await lookup.latest(subject)
    if (!newest) return { note: `the registry has no Avro schema under the subject ${subject}`, isAnswered: true }
    const type = eventFormat.parse(newest.text, newest.references)
    return { schema: { source: `the newest schema of ${subject}`, type }, isAnswered: true }
  } catch (error) {
    if (!(error instanceof SchemaForbiddenError)) throw error
    // Producers may name subjects after records, and then only the events show which rights are needed.
    const readsIds = await readsNewestIds(target)
    if (readsIds === false) throw error
    const rest = readsIds
      ? "but gives the schemas of the topic's events"
      : 'which is right only if producers register under other subjects; the topic has no event to try yet'
    return { note: `the registry refuses the subject ${subject}, ${rest}`, isAnswered: readsIds === true }
  }
}

/** Undefined if there is no id to try. */
async function readsNewestIds({ subject, partitions, resolver, knownId }: SubjectToCheck) {
  let reads = await resolver.readsIdsOf(subject, { slice: undefined, index: -1, knownId })
  let sampled = 0
  for (const partition of partitions) {
    if (reads || sampled === SAMPLED_PARTITIONS) break
    const { start, end } = await partition.range()
    if (start >= end) continue
    sampled++
    const reader = partition.read(Math.max(start, end - SAMPLED_EVENTS))
    try {
      const slice = (await reader.next()) ?? undefined
      reads = (await resolver.readsIdsOf(subject, { slice, index: -1, knownId: undefined })) ?? reads
    } finally {
      reader.close()
    }
  }
  return reads
}
