import { expect } from 'vitest'
import { framed } from '../../support/lake.ts'
import { runPython } from '../../support/python.ts'

export const seedsFrom = (first, count) =>
  Array.from({ length: Number(process.env.SCHEMAS ?? count) }, (_, index) => Number(process.env.SEED ?? first) + index)

/**
 * A dataset for each seed, whose topic `topicOf` makes. `step` registers each chain's next version, and gives its events
 * by topic.
 */
export async function chainsOf(lake, seeds, topicOf, { versions, events }) {
  const made = await runPython(
    `from chains import *\nprint(json.dumps([make_chain(input['folder'], seed, ${versions}, ${events}) for seed in input['seeds']]))`,
    { folder: lake.folder, seeds },
  )
  const chains = []
  for (const [index, seed] of seeds.entries()) {
    const home = seed % 3 === 0 ? `seed${seed}/_home-table` : `seed${seed}`
    const table = seed % 3 === 0 ? `seed${seed}/Event` : home
    chains.push({ seed, topic: await topicOf(seed), steps: made[index], ids: [], home, table })
  }
  lake.json.datasets = chains.map(({ seed, topic }) => ({
    name: seed % 3 === 0 ? `seed${seed}/{record}` : `seed${seed}`,
    topics: [topic],
    key: 'string',
    batch: { maxAge: '100ms' },
    ...(seed % 2 === 0 && { partitionBy: [{ type: 'hash', source: '_offset', buckets: 2, name: 'bucket' }] }),
  }))
  return {
    step: () =>
      chains.map(({ topic, steps, ids }) => {
        const { schema, events } = steps[ids.length]
        ids.push(lake.registry.register(`${topic}-value`, schema))
        const messages = events.map(({ version, key, body }) => ({
          key: Buffer.from(key),
          value: framed(ids[version], Buffer.from(body, 'base64')),
        }))
        return { topic, messages }
      }),
    letters: async () => (await Promise.all(chains.map(({ home }) => lake.letters(home)))).flat(),
    async expectExact() {
      const wrong = await runPython(
        'from chains import *\nprint(json.dumps([line for each in input for line in inexact_rows(*each)]))',
        chains.map(({ seed, table }) => [lake.folder, seed, lake.path(table)]),
      )
      expect(wrong).toEqual([])
    },
  }
}
