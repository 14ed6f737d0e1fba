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
