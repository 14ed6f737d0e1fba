import { seededRandom } from '../../sources/kafka/batches.ts'
import { CONVERTERS } from '../change-events.ts'

export function diceOf(seed: number) {
  // Neighbouring seeds would else begin alike.
  const below: (bound: number) => number = seededRandom(Math.imul(seed + 1, 0x9e3779b1) ^ (seed << 7))
  const pick = <Choice>(choices: readonly Choice[]) => choices[below(choices.length)]
  return { below, pick, chance: (share: number) => below(1000) < share * 1000 }
}

export type Dice = ReturnType<typeof diceOf>

/** All that stays the same through one run. Any four seeds in a row have each pair of `changes` and `deletes`. */
export function scenarioOf(seed: number, { pick, chance, below }: Dice) {
  const changes = seed % 2 ? 'debezium' : 'upsert'
  const hasKeyFields = chance(0.35)
  // Keys that are not decoded are plain text.
  const plainKeys = changes === 'upsert' ? !hasKeyFields && ['bytes', 'string'] : hasKeyFields && ['bytes', 'none']
  const events = pick([30, 120, 400])
  return {
    changes,
    deletes: seed & 2 ? 'rewrite' : 'vectors',
    converter: CONVERTERS[seed % CONVERTERS.length],
    connector: pick(['postgresql', 'postgresql', 'mysql'] as const),
    key: plainKeys && chance(0.4) ? pick(plainKeys) : 'decoded',
    keyColumns: pick([['id'], ['region', 'id'], ['region']]),
    hasKeyFields,
    hasOrderBy: chance(0.35),
    /** Upserts go to any partition with any timestamp, so that only the documented order tells which is newest. */
    isWild: changes === 'upsert' && chance(0.3),
    events,
    keys: Math.ceil(events / pick([2, 5, 15])),
    partitions: 1 + below(4),
    lateShare: pick([0, 0.03, 0.2]),
    isLogPartitioned: chance(0.2),
    rounds: 3 + below(5),
    /** The round in which the dataset gets its `current`. */
    addedIn: pick([0, 0, 1, 2]),
    /** Two daemons, and other processes beside them, any of which may be killed. If not, one thing follows another. */
    isRough: chance(0.6),
  }
}

export type Scenario = ReturnType<typeof scenarioOf>
