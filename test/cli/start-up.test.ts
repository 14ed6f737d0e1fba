import { readdirSync, readFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, it, onTestFinished, vi } from 'vitest'
import { manualProject, node, sluice } from '../docs/project.ts'
import { folderWith } from '../support/folder-with.ts'

const HEAVY = {
  kafkajs: 'node_modules/kafkajs/',
  'the AWS SDK': 'node_modules/@aws-sdk/',
  YAML: 'node_modules/yaml/',
  'the decoder': 'dist/formats/avro/compile.js',
}

/** V8's coverage lists every file that a process has loaded, and a file of the bundle names the modules in it. */
async function heavyPartsOf(run: () => Promise<unknown>): Promise<string[]> {
  const folder = folderWith()
  vi.stubEnv('NODE_V8_COVERAGE', folder)
  onTestFinished(() => void vi.unstubAllEnvs())
  expect(await run()).toMatchObject({ status: 0 })
  const modules = readdirSync(folder)
    .flatMap((name) => JSON.parse(readFileSync(join(folder, name), 'utf8')).result)
    .filter(({ url }) => url.startsWith('file:') && url.endsWith('js'))
    .flatMap(({ url }) => [url, ...(readFileSync(fileURLToPath(url), 'utf8').match(/(?<=^\/\/ )dist\/.*/gm) ?? [])])
  return Object.keys(HEAVY).filter((part) => modules.some((module) => module.includes(HEAVY[part])))
}

it('loads neither kafkajs, the AWS SDK, YAML nor the decoder for a command that needs none', async () => {
  const project = await manualProject()
  project.file('sluice.json', { ...project.json, kafka: { brokers: ['127.0.0.1:1'] } })
  for (const args of [['--help'], ['status', '--no-kafka']])
    expect(await heavyPartsOf(() => sluice(args, project.folder)), args[0]).toEqual([])

  // Each is noticed where it is loaded.
  expect(await heavyPartsOf(() => sluice(['dlq', 'show', 'orders/1/833'], project.folder))).toEqual(['the decoder'])
  const requires = "require('kafkajs'), require('@aws-sdk/client-s3'), require('yaml')"
  expect(await heavyPartsOf(() => node(['-e', requires], resolve()))).toEqual(['kafkajs', 'the AWS SDK', 'YAML'])
})
