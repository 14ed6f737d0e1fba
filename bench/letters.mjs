// Lands one topic twice: as it is, and with a wrong schema, which makes a dead letter of every event.
// Then times the dlq commands on those letters, and replays them with the right schema.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { program } from 'commander'
import { findPeer } from './peers.mjs'
import { fixed, formatTable, verdict } from './report.mjs'
import { withStage } from './stage.mjs'
import { execute, installPython, measure, say, sluice } from './tools.mjs'
import { findWorkload } from './workloads/index.mjs'

const { letters: count } = program
  .name('npm run bench:letters --')
  .option('--letters <count>', 'how many dead letters', Number, 1_000_000)
  .parse()
  .opts()

const MOST_MEBIBYTES = 300
const rows = []

async function costOf(command) {
  const { seconds, cpuSeconds, peakBytes } = await measure(command)
  return { seconds, cpu: cpuSeconds, mebibytes: peakBytes / 2 ** 20 }
}

/** With `firstLine`, the reader leaves after one line. */
async function runDlq(file, words, { firstLine = false } = {}) {
  const script = `"$@" ${firstLine ? '| head -1' : ''} > "$0"`
  const cost = await costOf(['sh', '-c', script, `${file}.out`, ...sluice('dlq', ...words.split(' '), '-c', file)])
  return { ...cost, output: await readFile(`${file}.out`, 'utf8') }
}

function note(name, { seconds, cpu, mebibytes }, figure = '', target = '', isMet = undefined) {
  const outcome = isMet === undefined ? '' : verdict(isMet)
  rows.push([name, fixed(seconds, 2), fixed(cpu, 2), fixed(mebibytes), figure, target, outcome])
}

function noteTime(name, cost, most) {
  note(name, cost, '', `${most} s, ${MOST_MEBIBYTES} MiB`, cost.seconds < most && cost.mebibytes < MOST_MEBIBYTES)
}

function check(what, actual, expected) {
  if (actual !== expected) throw new Error(`${what}: expected ${expected}, but found ${actual}`)
}

async function landBothWays(stage) {
  const workload = { ...findWorkload('flat'), events: count }
  const loaded = await stage.load(workload)
  const commandFor = async (name) => {
    const job = stage.job({ ...workload, name }, loaded)
    return { command: await findPeer('sluice').command(job), file: `${job.output}.json`, topic: job.topic }
  }
  const [good, bad] = [await commandFor('good'), await commandFor('bad')]
  const right = await readFile(bad.file, 'utf8')
  // One field too many, so that each event is decoded to its end before it fails.
  const [schema] = loaded.schemas
  const wrong = { ...schema, fields: [...schema.fields, { name: 'absent', type: 'string' }] }
  await writeFile(`${bad.file}.avsc`, JSON.stringify(wrong))
  const config = JSON.parse(right)
  config.datasets[0].schemaOverrides = { 1: `${bad.file}.avsc` }
  await writeFile(bad.file, JSON.stringify(config))

  say('Landing')
  const [goodCost, idle, badCost] = [await costOf(good.command), await costOf(good.command), await costOf(bad.command)]
  const rate = ({ cpu }) => count / (cpu - idle.cpu)
  const share = rate(badCost) / rate(goodCost)
  note('run, nothing to read', idle)
  note('run, all good', goodCost, `${fixed(rate(goodCost))}/CPU s`)
  note('run, all bad', badCost, `${fixed(share, 2)} of that`, '0.20', share >= 0.2)
  return { ...bad, fix: () => writeFile(bad.file, right) }
}

async function timeConsole(file) {
  const [node, ...args] = sluice('console', '--port', '0', '-c', file)
  const child = spawn(node, args, { stdio: ['ignore', 'pipe', 'inherit'] })
  try {
    const [url] = /http:\S+/.exec(await once(child.stdout, 'data', { signal: AbortSignal.timeout(30_000) }))
    const parts = { 'first chart': 'summary', 'later chart': 'summary', list: 'list?cause=MALFORMED_BODY' }
    for (const [name, part] of Object.entries(parts)) {
      const startedAt = performance.now()
      const response = await fetch(`${url}parts/${part}`)
      check(await response.text(), response.status, 200)
      rows.push([`console, ${name}`, fixed((performance.now() - startedAt) / 1000, 2), '', '', '', '', ''])
    }
  } finally {
    child.kill()
  }
}

async function inspectAndReplay({ file, topic, fix }) {
  say('Inspecting and replaying')
  const dlq = (words, options) => runDlq(file, words, options)
  const resultOf = ({ output }) => JSON.parse(output.split('\n')[0])
  const summary = await dlq('summary --json')
  check('letters', resultOf(summary).total, count)
  noteTime('summary', summary, 3)

  const list = await dlq('list', { firstLine: true })
  check('the first letter', list.output.split(' ')[0], `${topic}/0/0`)
  noteTime('list, first line', list, 0.5)

  const id = `${topic}/3/${Math.floor(count / 4) - 1}`
  const show = await dlq(`show ${id} --json`)
  check('the last letter', resultOf(show).id, id)
  noteTime('show, last letter', show, 0.5)

  await timeConsole(file)
  await fix()
  note('replay, preview', await dlq('replay'))
  const replay = await dlq('replay --yes --json')
  check('replayed rows', resultOf(replay).landed, count)
  const rate = count / replay.seconds
  const isMet = rate >= 200_000 && replay.mebibytes < MOST_MEBIBYTES
  note('replay, all cured', replay, `${fixed(rate)}/s`, `200,000/s, ${MOST_MEBIBYTES} MiB`, isMet)
  check('audited rows', JSON.parse(await execute(sluice('audit', '--json', '-c', file))).datasets[0].rows, count)
}

await installPython()
await withStage(async (stage) => {
  await inspectAndReplay(await landBothWays(stage))
})
console.log(formatTable([`${fixed(count)} letters`, 's', 'CPU s', 'peak MiB', 'rate', 'target', ''], rows).join('\n'))
console.log('Figures are of whole processes. Rates per CPU second leave out what a run with nothing to read costs.')
