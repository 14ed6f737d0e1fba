import { copyFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, it } from 'vitest'
import { TestSink } from '../../src/index.ts'
import { folderWith } from '../support/folder-with.ts'
import { createLake } from '../support/lake.ts'
import { BLOCKS } from './pages.ts'
import { installIn, manualProject, node, ORDER, sluice } from './project.ts'

const examples = BLOCKS.filter(({ language }) => ['js', 'ts', 'mjs', 'javascript'].includes(language))
const tested = new Set()

/** Tests the one example of a page that holds `text`. */
function example(page, text, test) {
  const found = examples.filter((each) => each.page === `docs/${page}.md` && each.code.includes(text))
  for (const each of found) tested.add(each)
  it(`runs the example with ${text} in ${page}.md`, async () => {
    expect(found).toHaveLength(1)
    await test(found[0].code)
  })
}

const load = async (code) => (await import(pathToFileURL(join(folderWith({ 'a.mjs': code }), 'a.mjs')).href)).default

/** A lake with the plugin beside its config, and no package there to import. */
async function lakeWith(code, settings) {
  const lake = await createLake(settings)
  lake.file('plugin.mjs', code)
  return Object.assign(lake, { order: lake.writer(ORDER) })
}

async function expectToLand(lake, values, counts) {
  lake.send(values)
  await lake.catchUp()
  lake.file('sluice.json', lake.json)
  const { stdout } = await sluice(['audit', '--json'], lake.folder)
  expect(JSON.parse(stdout).datasets).toMatchObject([counts])
}

example('capacity', 'levelOf', async (code) => {
  const scheduler = { module: './plugin.mjs', options: { urgent: ['payments'] } }
  const lake = await lakeWith(code, { config: { fairness: { scheduler } } })
  await expectToLand(lake, [lake.order({ id: 'a' })], { rows: 1 })
  const { levelOf } = (await load(code))({ options: scheduler.options, levels: 4 })
  expect(['payments', 'orders'].map(levelOf)).toEqual([0, 3])
})

example('capacity', 'next:', async (code) => {
  const lake = await lakeWith(code, { config: { fairness: { multiplexer: './plugin.mjs' } } })
  await expectToLand(lake, [lake.order({ id: 'a' })], { rows: 1 })
})

example('dead-letters', 'options.drop', async (code) => {
  const sink = new TestSink({ policy: await load(code), policyOptions: { drop: ['MISSING_SCHEMA'] } })
  sink.send(Buffer.from('not Avro'), sink.writer(ORDER)({ id: 'cut' }).subarray(0, -1))
  await sink.commit()
  expect(await sink.letters()).toMatchObject([{ cause: { code: 'MALFORMED_BODY' } }])
  expect(Number((await sink.position()).discarded)).toBe(1)
})

example('dead-letters', 'TestSink', async (code) => {
  const folder = installIn(folderWith({ 'example.mjs': code }))
  copyFileSync('examples/breaker.mjs', join(folder, 'breaker.mjs'))
  expect(await node(['example.mjs'], folder)).toMatchObject({ status: 0, stderr: '' })
})

example('types', 'parse(event', async (code) => {
  const lake = await lakeWith(code, { dataset: { parser: { module: './plugin.mjs', options: { testPrefix: 't-' } } } })
  await expectToLand(
    lake,
    ['A', 't-1', ''].map((id) => lake.order({ id })),
    { rows: 1, letters: 1 },
  )
  expect(await lake.letters()).toMatchObject([{ cause: { message: 'the id is empty' } }])
})

example('security', 'expiresAt', async (code) => {
  const provide = (await load(code))({ options: { file: join(folderWith({ token: 'secret\n' }), 'token') } })
  expect(await provide()).toEqual({ value: 'secret', expiresAt: expect.any(Number) })
})

example('dead-letters', 'function mend', async (code) => {
  const lake = await lakeWith(code)
  const withBreak = Buffer.concat([lake.order({ id: 'a' }), Buffer.from('\r\n')])
  await expectToLand(lake, [withBreak, Buffer.from('not Avro')], { rows: 0, letters: 2 })
  const { stdout } = await sluice(['dlq', 'replay', '--transform', 'plugin.mjs', '--yes', '--json'], lake.folder)
  expect(JSON.parse(stdout)).toMatchObject({ landed: 1, failed: 0, untried: 1 })
})

example('commands', 'loadConfig', async (code) => {
  const folder = installIn((await manualProject()).copy())
  writeFileSync(join(folder, 'example.mjs'), code)
  expect(await node(['example.mjs'], folder)).toEqual({ status: 0, stdout: '2 1 true\n', stderr: '' })
})

it('leaves no example untested', () => {
  expect(examples.filter((each) => !tested.has(each))).toEqual([])
})
