import { basename } from 'node:path'
import { forEachLimited } from '../../core/concurrency.ts'
import { NeedsAttentionError } from '../../core/errors.ts'
import { fileTopic, isFileTopic } from '../../core/source.ts'
import { type ContainerFile, goesOnAfter, prefixHashes } from '../../sources/files/container-file.ts'
import type { Stretch } from '../../sources/files/file-partition.ts'
import { jsonBytes, readJson } from '../../store/json.ts'
import type { Store } from '../../store/store.ts'
import { type Position, readPositions } from '../../table/positions.ts'
import { fileClaimPath } from '../../table/side-paths.ts'
import type { Table } from '../../table/table.ts'

/** What a table has agreed about a file. Commits are fenced by topic, so all who ingest it must go by the first claim. */
interface Claim {
  topic: string
  sha256: string
  bytes: number
  soundEnd: number
  /** The number of the claim of the file that it grew from, whose topic keeps the records that they share. */
  base?: number
  /** Its last record is a whole line but for the line break. */
  isOpen?: true
  /** It goes on with such a line of its base, which is thus another record here. */
  joinsLine?: true
}

const PARALLEL_CLAIMS = 16

/** How far each file has come, by its hash. */
export function filePositions(table: Table): Map<string, Position> {
  const files = [...readPositions(table).values()].filter(({ topic }) => isFileTopic(topic))
  return new Map(files.map((position) => [position.topicId, position]))
}

/** The stretches that make up these files, which must all differ, by topic id. A file's own has its hash as the id. */
export async function claimFiles(table: Table, files: ContainerFile[]): Promise<Map<string, Stretch>> {
  // The side state must be in its final place before claims are read.
  await table.side.admit(table, { marks: [] })
  const positions = filePositions(table)
  const families = new Map<string, ContainerFile[]>()
  for (const file of files) families.set(file.head, [...(families.get(file.head) ?? []), file])
  const stretches = new Map<string, Stretch>()
  await forEachLimited(families.values(), PARALLEL_CLAIMS, async (family) => {
    const claims: Claim[] = []
    for (const file of family.sort((a, b) => a.stats.size - b.stats.size)) {
      let claim: Claim | undefined = await claimOf(table.state, file, claims, positions.get(file.sha256))
      // What an earlier state of the file has yet to land is read from this one.
      for (let end = file.end; claim && !stretches.has(claim.sha256); ) {
        const base: Claim | undefined = claims[claim.base ?? -1]
        const start: number = (base?.soundEnd ?? 0) - Number(claim.joinsLine ?? false)
        stretches.set(claim.sha256, { file, topic: claim.topic, topicId: claim.sha256, start, end })
        claim = base
        end = start
      }
    }
  })
  return stretches
}

/** The claims of files that start alike are numbered, so racing commands see each other. `claims` gains those read. */
async function claimOf(store: Store, file: ContainerFile, claims: Claim[], position?: Position): Promise<Claim> {
  const { sha256, soundEnd, stats } = file
  const own = { topic: position?.topic ?? fileTopic(basename(file.path), sha256), sha256, bytes: stats.size, soundEnd }
  if (file.end === 0) return own
  for (let found = claims.find((claim) => claim.sha256 === sha256); ; ) {
    if (found) return found
    const path = fileClaimPath(file.head, claims.length)
    const stored = await readJson<Claim>(store, path)
    const base = stored || position?.start === 0 ? undefined : await baseOf(file, claims)
    const grown = claims[base ?? -1]
    const joinsLine = (grown?.isOpen && (await goesOnAfter(file, grown.bytes))) || undefined
    const fresh = { ...own, base, isOpen: file.isOpen || undefined, joinsLine }
    const claim =
      stored ?? ((await store.putIfAbsent(path, jsonBytes(fresh))) ? fresh : await readJson<Claim>(store, path))
    if (!claim?.topic) throw new NeedsAttentionError(`${store.url}/${path} is damaged; restore it, or delete it`)
    claims.push(claim)
    if (claim.sha256 === sha256) found = claim
  }
}

/** The number of the longest claimed file with which this one starts, byte for byte. */
async function baseOf(file: ContainerFile, claims: Claim[]): Promise<number | undefined> {
  const shorter = claims.filter(({ bytes }) => bytes < file.stats.size).sort((a, b) => a.bytes - b.bytes)
  const hashes = await prefixHashes(
    file,
    shorter.map(({ bytes }) => bytes),
  )
  const base = shorter.findLast(({ sha256 }, index) => sha256 === hashes[index])
  return base && claims.indexOf(base)
}
