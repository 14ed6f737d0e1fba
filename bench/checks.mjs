import { open } from 'node:fs/promises'
import { join } from 'node:path'
import { uncompressSync } from 'snappy'
import { batchEnd, RECORD_COUNT, viewOf } from '../dist/sources/kafka/batches/header.js'
import { execute, sluice } from './tools.mjs'
import { emptyTally, tallyBad } from './workloads/generate.mjs'

export function checkCounts({ rows, offsets }, expected) {
  if (rows === expected && offsets === expected) return
  throw new Error(`expected ${expected} rows, but found ${rows} with ${offsets} distinct offsets`)
}

/** The first checksums seen for a scope are the reference for all later ones. */
export function checkAgreement(references, scope, peer, checksums) {
  references[scope] ??= { peer, checksums }
  const reference = references[scope]
  const names = Object.keys({ ...reference.checksums, ...checksums })
  const differing = names.filter((name) => checksums[name] !== reference.checksums[name])
  if (differing.length > 0) throw new Error(`its output differs from ${reference.peer}'s in ${differing.join(', ')}`)
}

/** Sluice's letters must be the damaged events, and its rows all the others. Returns their number. */
export async function checkLetters({ output, partitions }, loaded, { indexSum }) {
  const lines = await execute(sluice('dlq', 'list', '--json', '-c', `${output}.json`))
  const found = emptyTally()
  let unaccounted = (loaded.events * (loaded.events - 1)) / 2 - indexSum
  for (const line of lines.split('\n').filter(Boolean)) {
    const { partition, offset, value } = JSON.parse(line)
    const index = offset * partitions + partition
    tallyBad(found, index, Buffer.from(value, 'base64'))
    unaccounted -= index
  }
  if (found.bad !== loaded.bad) throw new Error(`expected ${loaded.bad} dead letters, but found ${found.bad}`)
  if (found.badChecksum !== loaded.badChecksum) throw new Error('its dead letters differ from the damaged events')
  if (unaccounted !== 0) throw new Error('its rows are not the events that its dead letters leave')
  return found.bad
}

/** Counts the events in the file that peers/floor.mjs writes. */
export async function checkFloor({ output, events }) {
  const file = await open(join(output, 'batches'))
  const read = async (length) => (await file.read(Buffer.alloc(length))).buffer
  const { size } = await file.stat()
  let found = 0
  for (let position = 0; position < size; ) {
    const length = (await read(4)).readUInt32BE()
    const batches = viewOf(uncompressSync(await read(length)))
    for (let at = 0; at < batches.byteLength; at = batchEnd(batches, at)) found += batches.getInt32(at + RECORD_COUNT)
    position += 4 + length
  }
  await file.close()
  if (found !== events) throw new Error(`expected ${events} events, but found ${found}`)
  return { outputBytes: size }
}
