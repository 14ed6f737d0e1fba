import { expect, it } from 'vitest'
import { audit, replayLetters, widen } from '../../../src/index.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython } from '../../support/python.ts'
import { chainsOf, seedsFrom } from './chains.ts'

const VERSIONS = 6

describeWithPython('chains of backward-compatible changes', () => {
  const seeds = seedsFrom(0, 6)
  it('land exactly, at the latest after widen and a replay', { timeout: seeds.length * 20_000 }, async () => {
    const lake = await createLake()
    const topics = new Map()
    const topicOf = (seed) => topics.set(`t${seed}`, lake.source.createTopic(`t${seed}`)[0]) && `t${seed}`
    const chains = await chainsOf(lake, seeds, topicOf, { versions: VERSIONS, events: 20 })
    for (let version = 0; version < VERSIONS; version++) {
      for (const { topic, messages } of chains.step()) topics.get(topic).append(messages)
      if (version % 3 !== 1) await lake.catchUp()
    }
    const causes = (await chains.letters()).map(({ cause }) => cause)
    expect(causes.filter(({ kind }) => kind !== 'narrow-column')).toEqual([])

    await widen(lake.config(), { apply: true })
    const { failures, landed } = await replayLetters(lake.config(), { apply: true })
    expect([failures, landed]).toEqual([[], causes.length])
    await chains.expectExact()
    expect(await audit(lake.config())).toMatchObject({ ok: true })
  })
})
