import { spawnSync } from 'node:child_process'
import { resolve } from 'node:path'
import { expect, it } from 'vitest'
import { FAULTS, OrderGenerator } from '../../../src/cli/demo/orders.ts'
import { record } from '../../sink/helpers.ts'
import { notesFile } from '../../sources/files/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { dlqLake, lost, paste, start, withDlq } from './helpers.ts'

/** The ids of the letters that a suggested command selects, once a shell has split it. */
async function selectedBy(lake, { remedy: { command } }) {
  const filters = command.replace(/^sluice dlq \w+ /, '').replace(/ --(writer-schema|transform) .*/, '')
  const words = String(spawnSync('sh', ['-c', `printf '%s\\n' ${filters}`]).stdout)
    .trim()
    .split('\n')
  return (await lake.dlq('list', words)).out.match(/^\S+/gm)
}

async function feedLake() {
  const lake = withDlq(await createLake())
  const orders = new OrderGenerator(lake.registry, { topic: 'events' })
  lake.send([orders.good(0), ...FAULTS.map((fault) => orders.bad(fault, 0))])
  await lake.catchUp()
  return lake
}

it("suggests for each kind of the feed's faults a command that selects it alone", async () => {
  const lake = await feedLake()
  const { groups } = await lake.dlqJson('summary')
  for (const group of groups) {
    expect(await selectedBy(lake, group)).toHaveLength(group.count)
    const file = /\S+\.(avsc|mjs)/.exec(group.remedy.command)?.[0]
    if (file) expect(group.remedy.preparation).toContain(`First write ${file}`)
  }
  const about = (text) => groups.find(({ messages }) => messages[0].message.includes(text))
  expect(about('JSON text')).toMatchObject({ count: 1, remedy: { advice: expect.stringContaining('JSON') } })
  expect(about('magic byte').remedy.advice).not.toContain('JSON')
  expect((await lake.dlq('summary')).out).toContain('This only previews. Add --yes to replay.')
  expect(await lake.dlqJson('replay --yes --field - --message', [about('JSON text').wording])).toMatchObject({
    matched: 1,
  })
})

it.each(['left over', 'JSON text'])("lands the feed's %s with the command as it is shown", async (text) => {
  const lake = await feedLake()
  const { groups } = await lake.dlqJson('summary')
  const { remedy } = groups.find(({ messages }) => messages[0].message.includes(text))
  expect((await paste(lake, `${remedy.command} --yes`)).out).toContain('Of 1 letter, 1 landed')
})

it("mends one of the feed's faults with the example transform", async () => {
  const lake = await feedLake()
  const result = await lake.dlqJson('replay --yes --transform', [resolve('examples/trim-line-break.mjs')])
  expect(result).toMatchObject({ landed: 1, failed: 0, untried: FAULTS.length - 1 })
})

it.each(['--writer-schema wrong.avsc --yes', '--transform cut.mjs --yes', '', '--yes'])(
  'selects the letters as they are stored after "replay %s" has failed',
  async (words) => {
    const lake = await dlqLake()
    lake.send([lost('longer than a double')])
    await lake.catchUp()
    const wrong = lake.file('wrong.avsc', record('rec', { name: 'n', type: 'double' }))
    lake.json.datasets[0].schemaOverrides = { 77: wrong }
    lake.file('cut.mjs', 'export default (event) => ({ value: event.value.subarray(0, 2) })')
    const { failures } = await lake.dlqJson(`replay ${words}`.trim())
    expect(failures).toHaveLength(1)
    expect(failures[0].code).not.toBe('MISSING_SCHEMA')
    expect(await selectedBy(lake, failures[0])).toEqual(['events/0/0'])
  },
)

it('says that an ingested file is cut short, and suggests no replay for its block', async () => {
  const lake = withDlq(await createLake())
  lake.file('sluice.json', lake.json)
  lake.file('whole.avro', notesFile(0, 5))
  lake.file('cut.avro', notesFile(5, 25, 10).subarray(0, -20))
  await start(lake, 'ingest whole.avro').done
  const { out } = await start(lake, 'ingest whole.avro cut.avro').done
  expect(out).toContain('The file is truncated or damaged: the block at byte')
  expect(out).toContain('The records of 1 block did not land. Its dead letter holds a whole block of records')
  expect(out).toContain('gained 10 rows, 1 dead letter from 1 file; 1 had already landed.')
  const [group] = (await lake.dlqJson('summary')).groups
  expect(group.remedy.advice).toContain('no replay can land it')
  expect(group.remedy.command).toMatch(/^sluice dlq export /)
  expect(await selectedBy(lake, group)).toEqual([group.example])
})

it('explains the LEVEL column of status', async () => {
  const lake = await feedLake()
  lake.file('sluice.json', lake.json)
  expect((await start(lake, 'status').done).out).toMatch(/^LEVEL is the topic's priority/m)
})

it('does not advise the remedy that has just failed', async () => {
  const lake = await dlqLake()
  lake.send([lost('cut short').subarray(0, 7)])
  await lake.catchUp()
  lake.file('writer.avsc', record('rec', { name: 'n', type: 'double' }))
  const remedyAfter = async (words) => (await lake.dlqJson('replay', words)).failures[0].remedy
  expect((await remedyAfter('--writer-schema writer.avsc')).command).toMatch(/dlq show .*--writer-schema writer.avsc/)
  expect((await remedyAfter('--transform builtin:trim')).command).not.toContain('builtin:trim')
})
