import { readdirSync, statSync } from 'node:fs'
import { cp, mkdir, readFile, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { program } from 'commander'
import { namespaceAt, stopCatalog } from '../catalog.mjs'
import { fixed, formatTable, median } from '../report.mjs'
import {
  execute,
  inProject,
  installPython,
  measure,
  pythonCommand,
  say,
  sluice,
  someOf,
  withScratch,
} from '../tools.mjs'
import { landCommits, repeatFile } from './land.mjs'
import { lengthenLog, marksAt } from './long-log.mjs'

const PARTS = { compaction, widening, log, iceberg }

const {
  size,
  workload,
  rows,
  parts,
  runs: runCount,
} = program
  .name('npm run bench:table --')
  .description(
    'Measures compaction and widening against delta-rs, commits as the log or an Iceberg table grows, and opening a long log.',
  )
  .option('--size <share>', 'of the full counts of files and commits', Number, 1)
  .option('--workload <name>', 'the events in the files to compact', 'flat')
  .option('--rows <count>', 'in each file to compact', Number, 1000)
  .option('--runs <count>', 'of each command', Number, 3)
  .option('--parts <list>', 'what to measure', someOf(Object.keys(PARTS)), Object.keys(PARTS))
  .parse()
  .opts()

const scaled = (count) => Math.ceil(count * size)
const open = async (path) => JSON.parse(await execute([process.execPath, inProject('bench/table/open.mjs'), path]))

/**
 * Runs Sluice's command and delta-rs's in turn, each on a copy of the folder `original`. Returns a function that makes a line
 * of the report from one figure of their runs.
 * @param check throws if the table is wrong afterwards, and may give more figures
 */
async function race(folder, commands, check) {
  await installPython()
  const [original, copy] = ['original', 'copy'].map((name) => join(folder, name))
  const table = join(copy, 'lake/events')
  const peers = commands({ copy, table }).map((command) => ({ command, runs: [] }))
  for (let run = 0; run < runCount; run++) {
    for (const { command, runs } of peers) {
      await cp(original, copy, { recursive: true })
      const { cpuSeconds, peakBytes } = await measure(command)
      const after = await open(table)
      const more = await check(after, copy)
      runs.push({
        seconds: cpuSeconds,
        peak: peakBytes / 2 ** 20,
        megabytes: after.bytes / 1e6,
        ...more,
      })
      await rm(copy, { recursive: true })
    }
  }
  return (label, figure, digits, relation) => {
    const [ours, theirs] = peers.map(({ runs }) => fixed(median(runs.map((run) => run[figure])), digits))
    return [label, ours, relation ? `${relation}delta-rs's ${theirs}` : 'none']
  }
}

async function compaction(folder) {
  const files = scaled(1000)
  say(`Landing ${fixed(files)} files of ${fixed(rows)} rows`)
  await mkdir(join(folder, 'original'))
  await landCommits(join(folder, 'original'), { workload, commits: files, rows })
  const commands = ({ copy, table }) => [
    sluice('compact', '--yes', '-c', join(copy, 'sluice.json')),
    pythonCommand('optimize.py', [table]),
  ]
  const line = await race(folder, commands, (after) => {
    if (after.rows !== files * rows || after.files >= files) throw new Error('compaction left a wrong table')
  })
  return [
    line(`compacting ${fixed(files)} files: CPU s`, 'seconds', 2, 'at most '),
    line('  peak MiB', 'peak', 0, 'none; '),
    line('  output MB', 'megabytes', 1, 'none; '),
  ]
}

async function widening(folder) {
  say('Landing a file, and copying it')
  await mkdir(join(folder, 'original'))
  const path = await landCommits(join(folder, 'original'), { workload: 'flat', commits: 1, rows: scaled(1_200_000) })
  await repeatFile(path, scaled(2e9))
  const before = await open(path)
  const commands = ({ copy, table }) => [
    [process.execPath, inProject('bench/table/widen.mjs'), copy],
    pythonCommand('rewrite.py', [table, 'duration_ms']),
  ]
  const line = await race(folder, commands, async (after, copy) => {
    // Sluice also lands the event that has asked for it.
    if (after.types.duration_ms !== 'double' || ![0, 1].includes(after.rows - before.rows))
      throw new Error('widening left a wrong table')
    return after.rows > before.rows && { wait: Number(await readFile(join(copy, 'wait.json'), 'utf8')) }
  })
  return [
    line(`widening a column of ${fixed(before.bytes / 1e6)} MB: CPU s`, 'seconds', 2, 'a fifth of '),
    line('  peak MiB', 'peak', 0, 'under 456; '),
    line("  another dataset's longest time between commits, ms", 'wait', 0),
  ]
}

/**
 * Lands many small commits. `lines` compare the times of the last with those after the commit `first`.
 * @param note is called after each commit, with its number
 */
async function manyCommits(folder, { commits, first, catalog, note }) {
  say(`Landing ${fixed(commits)} commits`)
  const times = []
  function onCommit() {
    note?.(times.length + 1)
    const { user, system } = process.cpuUsage()
    times.push({ wall: performance.now(), cpu: (user + system) / 1000 })
  }
  const table = await landCommits(folder, { workload: 'flat', commits, rows: 4, catalog, onCommit })
  // Wide enough to hold several checkpoints at either end.
  const window = scaled(500)
  const mean = (clock, from) => fixed((times[from + window][clock] - times[from][clock]) / window, 2)
  const flat = (label, late, early) => [`${label} at ${fixed(commits)}`, `${late}`, `as at ${first}: ${early}`]
  const lines = [
    flat('ms per commit', mean('wall', commits - 1 - window), mean('wall', first)),
    flat('CPU ms per commit', mean('cpu', commits - 1 - window), mean('cpu', first)),
  ]
  return { table, lines, flat }
}

async function iceberg(folder) {
  const [commits, first] = [scaled(10_000), scaled(1000)]
  const catalog = { ...(await namespaceAt(folder, 'bench')), maxSnapshots: Math.max(10, first) }
  const sizes = []
  function note(number) {
    if (number !== first && number !== commits) return
    const metadata = join(folder, 'events/metadata')
    const names = readdirSync(metadata, { recursive: true }).sort()
    const newest = [
      names.findLast((name) => name.endsWith('.json')),
      names.find((name) => name.includes(`/${number}-`) && name.endsWith('list.avro')),
    ]
    sizes.push(newest.map((name) => fixed(statSync(join(metadata, name)).size / 1000, 1)))
  }
  const { lines, flat } = await manyCommits(folder, { commits, first, catalog, note }).finally(stopCatalog)
  const [early, late] = sizes
  const all = [...lines, flat('kB of metadata', late[0], early[0]), flat('kB of manifest list', late[1], early[1])]
  return all.map(([label, ...figures]) => [`Iceberg: ${label}`, ...figures])
}

async function log(folder) {
  const [commits, first] = [scaled(10_000), scaled(100)]
  const { table, lines, flat } = await manyCommits(folder, { commits, first })
  lines.push(flat('marks', marksAt(table, commits - 1), marksAt(table, first)))
  say(`Lengthening the log to ${fixed(commits * 10)} commits`)
  await lengthenLog(table, commits * 10)
  const runs = []
  for (let run = 0; run < runCount; run++) runs.push(await open(table))
  const [{ version, files }] = runs
  return [
    ...lines,
    [
      `opening ${fixed(version)} commits, ${fixed(files)} files: s`,
      fixed(median(runs.map(({ seconds }) => seconds)), 2),
      'under 1',
    ],
    ['  CPU s', fixed(median(runs.map(({ cpuSeconds }) => cpuSeconds)), 2), 'none'],
  ]
}

const lines = []
for (const part of Object.values(PARTS).filter(({ name }) => parts.includes(name)))
  lines.push(...(await withScratch('table', part)))
console.log(formatTable(['', 'Sluice', 'target'], lines).join('\n'))
