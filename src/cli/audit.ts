import type { Command } from 'commander'
import { commandLine } from '../core/command-line.ts'
import { NeedsAttentionError } from '../core/errors.ts'
import { sumOf } from '../core/sum.ts'
import type { AuditOptions, DatasetAudit, PartitionAudit } from '../operations/audit/audit.ts'
import type { CurrentAudit } from '../operations/audit/current.ts'
import type { EpochAudit, Suspects } from '../operations/audit/epoch.ts'
import type { Offsets } from '../operations/audit/offset-list.ts'
import type { Finding } from '../tasks/current/proof.ts'
import { describeJumps } from './offsets.ts'
import { type GlobalOptions, JSON_REPORT, loadConfig } from './options.ts'
import { describeSpans, plural, printResult, withProgress } from './output.ts'

type Options = GlobalOptions & AuditOptions & { yes?: boolean; json?: boolean }

export function declareAudit(program: Command): void {
  program
    .command('audit')
    .description('show that each offset is exactly one row, letter, discard, skip or accepted gap')
    .option('--kafka', 'also compare with the topics themselves')
    .option(
      '--accept-deletions',
      'with --yes: accept the deletions of other engines, and keep the events that it can name from landing again',
    )
    .option(
      '--accept-missing',
      'with --yes: take lost and corrupt files out, and accept all absent rows, which may land again',
    )
    .option('--purge-doubled-letters', 'with --yes: erase the letters whose event is also a row, or a later letter')
    .option('--yes', 'act on --accept-deletions, --accept-missing or --purge-doubled-letters')
    .option(...JSON_REPORT)
    .action((_, command) => auditCommand(command.optsWithGlobals()))
}

async function auditCommand({ config: file, yes: apply, json, ...options }: Options): Promise<void> {
  const { audit } = await import('../operations/audit/audit.ts')
  const config = await loadConfig(file)
  const report = await withProgress((show) => {
    const onProgress: AuditOptions['onProgress'] = ({ dataset, files, total }) =>
      show?.(`${dataset}: ${files} of ${total} files`)
    return audit(config, { ...options, apply, onProgress })
  })
  printResult(report, json, ({ datasets }) =>
    datasets.length > 0 ? datasets.flatMap(describeDataset) : [`No tables in ${config.store.url} yet`],
  )
  const failed = report.datasets.filter(({ ok }) => !ok)
  const mismatched = failed.filter(({ version }) => version >= 0).map(({ dataset }) => dataset)
  const reasons = [
    ...(mismatched.length > 0 ? [`the audit found a mismatch in ${mismatched.join(', ')}`] : []),
    ...failed.flatMap(({ dataset, version, problems }) =>
      version < 0 ? `cannot audit ${dataset}: ${problems.join('; ')}` : [],
    ),
    ...report.datasets.flatMap(({ current }) => (current?.stale ? `the current table ${current.table} is stale` : [])),
  ]
  if (!report.ok) throw new NeedsAttentionError(reasons.join('\n'))
}

function describeDataset(audit: DatasetAudit): string[] {
  const { dataset, ok, version, rows, letters, inherited, foreign, deletions } = audit
  const unread = !!audit.unread && `${plural(audit.unread, 'offset')} in partitions that it has never read`
  const problems = [
    ...audit.problems.map((problem) => `PROBLEM: ${problem}`),
    ...(audit.caution ? [`  first: ${audit.caution}`] : []),
    ...audit.remedies.map(describeRemedy),
  ]
  if (version < 0 && !ok) return [`${dataset}: CANNOT BE AUDITED`, ...problems.map((line) => `  ${line}`)]
  if (version < 0) return [`${dataset}: nothing has landed yet in ${audit.url}${unread ? `; ${unread}` : ''}`]
  const counts = `${plural(rows, 'row')}, ${plural(letters, 'letter')}`
  const stale = audit.current?.stale
  const verdict = !ok ? 'MISMATCH' : stale ? 'accounted for' : 'clean'
  const details = [
    ...audit.partitions.flatMap(describePartition),
    unread,
    inherited > 0 && `${plural(inherited, 'row')} from before Sluice took the table over`,
    foreign.count > 0 && `FOREIGN: ${plural(foreign.count, 'row')} that Sluice did not write`,
    ...foreign.positions.map((each) => `  ${each.topic}/${each.partition}@${each.epoch}: ${describeOffsets(each)}`),
    ...problems,
    ...describeDoubles(audit),
    ...deletions.flatMap(({ table, version, operation, time, rows, isNamed }) => [
      `version ${version} of ${table}${time ? `, at ${time}` : ''}: ${operation} removed ${plural(rows, 'row')}`,
      !isNamed && '  its files are gone, so nothing can keep a reload or a rewind from bringing those rows back',
    ]),
    deletions.length > 0 && `if that was meant: ${commandLine`audit --dataset ${dataset} --accept-deletions --yes`}`,
    ...(audit.current ? describeCurrent(dataset, audit.current) : []),
    stale && `  STALE: ${stale.reason}`,
    stale?.remedy && describeRemedy(stale.remedy),
  ]
  return [
    `${dataset}: ${verdict} at version ${version}; ${counts}${stale ? '; its current table is STALE' : ''}`,
    ...details.flatMap((line) => (line ? `  ${line}` : [])),
  ]
}

function describeCurrent(dataset: string, { table, ok, version, applied, proof, problem }: CurrentAudit): string[] {
  const name = `current table ${table}`
  const problems = problem ? [`  PROBLEM: ${problem}`] : []
  if (!proof) return [`${name}: ${ok ? 'nothing to merge yet' : 'NOT PROVEN'}`, ...problems]
  const parts = [
    `${plural(proof.proven, 'key')} proven`,
    proof.pending && `${proof.pending} with changes yet to be merged`,
    proof.expired && `${proof.expired} whose events have expired, and so cannot be proven`,
  ]
  const findings = [
    ['MISSING', 'key', 'without a row', proof.missing],
    ['OUTDATED', 'row', "not from the key's last event", proof.outdated],
    ['ALTERED', 'row', "without the event's values", proof.altered],
    ['SURPLUS', 'row', 'that the log does not call for', proof.surplus],
  ] as const
  const found = findings.flatMap(([label, thing, what, finding]) => describeFinding(label, thing, what, finding))
  const incomplete = describeFinding('INCOMPLETE', 'row', "with Debezium's placeholder for a value", proof.incomplete)
  return [
    `${name}, version ${version}, holds version ${applied}: ${parts.filter(Boolean).join(', ')}`,
    ...found,
    ...problems,
    ...(found.length > 0 ? [describeRemedy(commandLine`merge --dataset ${dataset} --rescan --yes`)] : []),
    ...incomplete,
    ...incomplete.map(() =>
      describeRemedy('have Debezium take a snapshot of the table, as the log lacks those values'),
    ),
  ]
}

const describeFinding = (label: string, thing: string, what: string, { count, events }: Finding) =>
  count > 0
    ? [`  ${label}: ${plural(count, thing)} ${what}${events.length > 0 ? `; see ${events.join(', ')}` : ''}`]
    : []

const describeRemedy = (remedy: string) => `  remedy: ${remedy}`

/** A table in a catalog goes by its name there, and any other by its place. */
const inSql = (table: string) => (/[/\\]/.test(table) ? `delta.\`${table}\`` : table)

function describeDoubles({ dataset, doubles: { rows, letters } }: DatasetAudit): string[] {
  if (rows.length === 0 && letters === 0) return []
  const options = [
    ...(rows.length > 0 ? ['--accept-deletions'] : []),
    ...(letters > 0 ? ['--purge-doubled-letters'] : []),
  ]
  return [
    'To keep one copy of each doubled event, its newest row or else its newest letter:',
    ...rows.map(({ table, where }) => `  with another engine: DELETE FROM ${inSql(table)} WHERE ${where}`),
    `  ${rows.length > 0 ? 'then' : 'run'}: ${commandLine`audit --dataset ${dataset} ${options} --yes`}`,
  ]
}

function describePartition(audit: PartitionAudit): string[] {
  const { topic, partition, epochs, pending, problem, remedy } = audit
  const name = `${topic}/${partition}`
  return [
    ...epochs.flatMap((epoch) => describeEpoch(epoch.epoch === 0 ? name : `${name}@${epoch.epoch}`, epoch)),
    ...describeJumps(audit),
    ...(pending ? [`${name}: ${plural(pending, 'offset')} yet to be read`] : []),
    ...(problem ? [`PROBLEM: ${problem}`] : []),
    ...(remedy ? [describeRemedy(remedy)] : []),
  ]
}

function describeEpoch(name: string, epoch: EpochAudit): string[] {
  const { start, next, rows, letters, discarded, skipped, dropped, erased, expired, replaced, kept, holes, compared } =
    epoch
  if (start === next && epoch.ok) return [`${name}: at offset ${start}, nothing read`]
  const parts = [
    plural(rows, 'row'),
    plural(letters, 'letter'),
    discarded && `${discarded} discarded`,
    skipped && `${skipped} skipped`,
    dropped && `${dropped} deleted and accepted`,
    erased && `${erased} erased`,
    expired && `${expired} expired`,
    replaced && `${replaced} replaced in a later epoch`,
    kept && `${kept} kept in an earlier epoch`,
    holes && `${holes} without an event`,
  ]
  const findings = [
    ['DOUBLED', epoch.doubled],
    ['MISSING', epoch.missing],
    ['DELETED on purpose by another engine', epoch.deleted],
    ['UNEXPECTED', epoch.unexpected],
  ] as const
  const comparison = compared ? `; compared with Kafka: ${describeSpans([compared])}` : ''
  return [
    `${name}: offsets ${start}-${Number(next) - 1}: ${parts.filter(Boolean).join(', ')}${comparison}`,
    ...findings.flatMap(([label, found]) => (found.count > 0 ? `  ${label}: ${describeOffsets(found)}` : [])),
    ...(holes > 0 && !compared && epoch.missing.among.length > 0 ? ['  --kafka tells them from the holes'] : []),
  ]
}

function describeOffsets({ count, offsets, among = [] }: Offsets & Partial<Suspects>): string {
  const unnamed = count - sumOf(offsets, ({ first, last }) => Number(last) - Number(first) + 1)
  const rest = among.length > 0 ? `${unnamed} among ${describeSpans(among)}` : `${unnamed} not named`
  return `${plural(count, 'offset')}: ${[describeSpans(offsets), unnamed > 0 && rest].filter(Boolean).join(', and ')}`
}
