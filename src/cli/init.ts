import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, relative, resolve } from 'node:path'
import { type Command, Option } from 'commander'
import { commandLine } from '../core/command-line.ts'
import { ConfigError } from '../core/errors.ts'
import type { GlobalOptions } from './options.ts'

interface InitOptions extends GlobalOptions {
  brokers: string
  registry: string
  store: string
  topics?: string[]
  kafka: boolean
  parser?: 'avro' | 'json'
  proto?: string
  message?: string
  offline?: boolean
  force?: boolean
}

const EXAMPLE_TOPIC = 'events'

export function declareInit(program: Command): void {
  program
    .command('init')
    .description('write a first config')
    .option('--brokers <list>', 'Kafka brokers as host:port, separated by commas', 'localhost:9092')
    .option('--registry <url>', 'the schema registry', 'http://localhost:8081')
    .option('--store <url>', 'where the tables are kept, relative to the config file', './lake')
    .option('--topics <topics...>', 'the topics to land, each in a table of its name, or all in that of --dataset')
    .addOption(new Option('--parser <parser>', 'json also lands JSON that names no schema').choices(['avro', 'json']))
    .addOption(
      new Option('--proto <file>', 'the .proto file of Protobuf events that name no schema').conflicts('parser'),
    )
    .option('--message <name>', 'their message, if that file has several')
    .option('--no-kafka', 'a config for ingesting files alone')
    .option('--offline', 'do not ask the brokers and the registry what the topics hold')
    .option('--force', 'replace a config that exists')
    .action((_, command) => init(command.optsWithGlobals()))
}

async function init(options: InitOptions): Promise<void> {
  const { isYaml, parseConfig } = await import('../config/load.ts')
  const { config: file, kafka, proto, message, force } = options
  const folder = dirname(resolve(file))
  const protobuf = { type: 'protobuf', file: proto && relative(folder, proto), message }
  const parser = (proto ?? message) ? protobuf : options.parser
  // Deployments that read one topic cannot share a group.
  const groupId = `sluice-${crypto.randomUUID().slice(0, 8)}`
  const json = {
    ...(kafka && { kafka: { brokers: listOf([options.brokers]), groupId }, schemaRegistry: { url: options.registry } }),
    store: { url: options.store },
    datasets: datasetsOf(options).map((dataset) => ({ ...dataset, ...(parser && { parser }) })),
  }
  const config = parseConfig(json, folder)
  if (proto) {
    const { readMessage } = await import('../lake/schema-files.ts')
    await readMessage(proto, message, { file: '--proto', name: '--message' })
  }
  const asks = kafka && options.topics && !options.offline
  const found = asks ? await (await import('../operations/check/survey.ts')).surveyTopics(config) : []
  // A table's keys cannot be decoded later, so that is settled now.
  for (const [at, { settings }] of found.entries()) Object.assign(json.datasets[at], settings, parser && { parser })
  await mkdir(folder, { recursive: true })
  const text = isYaml(file) ? (await import('yaml')).stringify(json) : `${JSON.stringify(json, null, 2)}\n`
  await writeFile(file, text, { flag: force ? 'w' : 'wx' }).catch((error) => {
    throw error.code === 'EEXIST' ? new ConfigError(`${file} exists already; --force replaces it`) : error
  })
  console.log(`Wrote ${file}.`)
  if (kafka && !options.topics) console.log(`Put your own topic in place of "${json.datasets[0].topics}".`)
  for (const [at, dataset] of parseConfig(json, folder).datasets.entries()) {
    const topic = found[at]?.debezium
    if (!topic) continue
    const { suggestCurrent } = await import('../operations/check/debezium-topics.ts')
    console.log(suggestCurrent(topic, dataset, false))
  }
  console.log(`Next: ${commandLine`check`}, then ${kafka ? commandLine`run` : commandLine`ingest FILE`}`)
}

function datasetsOf({ dataset, topics, kafka }: InitOptions): { name: string; topics?: string[] }[] {
  const names = topics ? listOf(topics) : [dataset ?? EXAMPLE_TOPIC]
  if (!kafka && !topics) return [{ name: names[0] }]
  if (dataset !== undefined) return [{ name: dataset, topics: names }]
  // Readers skip folders that start with these signs.
  return names.map((topic) => ({ name: topic.replace(/^[._]+/, ''), topics: [topic] }))
}

const listOf = (texts: string[]) => [...new Set(texts.flatMap((text) => text.split(/[\s,]+/)).filter(Boolean))]
