import { expect, it } from 'vitest'
import { parseConfig } from '../../src/config/load.ts'
import { BLOCKS, SPANS, textOf } from './pages.ts'

const DATASET = { name: 'orders', topics: ['orders'] }
const BASE = { store: { url: 'lake' }, datasets: [DATASET] }
const kafka = (keys) => ({ ...BASE, kafka: { brokers: ['localhost:9092'], ...keys } })

/** The places in a config that a page may be talking about. */
const PLACES = [
  (keys) => ({ ...BASE, ...keys }),
  (keys) => ({ ...BASE, datasets: [{ ...DATASET, ...keys }] }),
  (keys) => ({ ...BASE, datasets: [{ ...DATASET, current: { name: 'latest', changes: 'upsert', ...keys } }] }),
  (keys) => ({ ...BASE, fairness: keys }),
  (keys) => ({ ...BASE, schemaRegistry: { url: 'http://localhost:8081', ...keys } }),
  kafka,
  (ssl) => kafka({ ssl }),
  (keys) => kafka({ sasl: { mechanism: 'OAUTHBEARER', ...keys } }),
]

const KEYS = /^"\w+": /
const examples = [
  { page: 'config.example.json', code: textOf('config.example.json') },
  ...BLOCKS.filter(({ language }) => language === 'json'),
  // `waiting` is a field of the log.
  ...SPANS.filter(({ code }) => KEYS.test(code) && !code.startsWith('"waiting"')),
]

/** Why the example fits nowhere; empty if it fits. */
function problemsOf(code: string): string[] {
  const keys = JSON.parse((KEYS.test(code) ? `{${code}}` : code).replaceAll('…', ''))
  const env = Object.fromEntries([...code.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, 'x'.repeat(32)]))
  const problems = PLACES.flatMap((place) => {
    try {
      parseConfig(place(keys), '.', env)
      return []
    } catch (error) {
      return [error.message]
    }
  })
  return problems.length < PLACES.length ? [] : problems
}

it.each(examples.map(({ page, code }) => [page, code.replace(/\s+/g, ' ').slice(0, 50), code]))(
  'has valid config in %s: %s',
  (_page, _start, code) => expect(problemsOf(code)).toEqual([]),
)

it.each(['"compression": "zip"', '{ "batch": { "maxAgo": "1s" } }'])('would notice %s', (code) => {
  expect(problemsOf(code)).not.toEqual([])
})
