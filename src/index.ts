export { type Config, loadConfig, parseConfig } from './config/load.ts'
export { createConsole } from './console/handler.ts'
export type { Multiplexer, MultiplexerBuilder } from './core/capacity/fair-queue.ts'
export type { FairnessContext, Scheduler, SchedulerBuilder } from './core/capacity/schedulers.ts'
export {
  type CauseCode,
  type CauseDetails,
  type CauseKind,
  ConfigError,
  type ErrorCode,
  NeedsAttentionError,
  NonRecoverableEventError,
  type Problem,
  SluiceError,
} from './core/errors.ts'
export type { Event, Header } from './core/event.ts'
export type { Log } from './core/log.ts'
export type {
  DecodedEvent,
  EntityParser,
  EntityParserBuilder,
  KnownSchema,
  ParsedEntity,
  ParserContext,
  PluginTools,
} from './core/parser.ts'
export type {
  CountedAttempt,
  DeadLetters,
  FailedAttempt,
  FailurePolicy,
  FailurePolicyBuilder,
  PluginContext,
  PolicyContext,
} from './core/policy.ts'
export type { BackoffPolicy, Failure, RetryRule } from './core/retry.ts'
export type { Token, TokenProvider } from './core/tokens.ts'
export { type DaemonOptions, runDaemon } from './daemon/daemon.ts'
export { LetterCache } from './letters/digest.ts'
export type { LetterFilter } from './letters/filter.ts'
export type { Letter } from './letters/stored-letter.ts'
export { type AbandonedOptions, type AbandonedResult, deleteAbandonedState } from './operations/abandoned-state.ts'
export { type AcceptRulesOptions, type AcceptRulesReport, acceptRules } from './operations/accept-rules.ts'
export type { DatasetAudit, PartitionAudit } from './operations/audit/audit.ts'
export { type AuditOptions, type AuditReport, audit } from './operations/audit/audit.ts'
export type { EpochAudit } from './operations/audit/epoch.ts'
export { type CheckOptions, type CheckReport, check } from './operations/check/check.ts'
export { type DdlOptions, type DdlReport, ddl } from './operations/ddl/ddl.ts'
export { type DescribeOptions, describeTable, type TableDescription } from './operations/describe/describe.ts'
export type { Condition } from './operations/erase/conditions.ts'
export { type EraseOptions, type EraseReport, erase } from './operations/erase/erase.ts'
export { type IngestProgress, type IngestQuery, type IngestResult, ingest } from './operations/ingest/ingest.ts'
export { acceptLostLetters, type LossQuery, type LossResult } from './operations/letters/accept-loss.ts'
export {
  exportLetters,
  type LetterPage,
  type ListedLetter,
  listLetters,
  type PageQuery,
} from './operations/letters/list.ts'
export { type PurgeQuery, type PurgeResult, purgeLetters } from './operations/letters/purge.ts'
export { type LetterProblem, type LetterQuery, UnknownLetterError } from './operations/letters/query.ts'
export type { Remedy } from './operations/letters/remedy.ts'
export { type ReplayQuery, type ReplayResult, replayLetters } from './operations/letters/replay.ts'
export { type ShownLetter, type ShowQuery, showLetter } from './operations/letters/show.ts'
export {
  type LetterSummary,
  type SummaryGroup,
  type SummaryQuery,
  summarizeLetters,
} from './operations/letters/summary.ts'
export { type MergeOptions, type MergeReport, merge } from './operations/merge.ts'
export type { Place } from './operations/offsets/destinations.ts'
export {
  type DatasetMoves,
  type OffsetMove,
  type SetOffsetsOptions,
  type SetOffsetsReport,
  setOffsets,
} from './operations/offsets/set-offsets.ts'
export {
  type DatasetOffsets,
  type PartitionOffsets,
  type ShowOffsetsOptions,
  showOffsets,
} from './operations/offsets/show-offsets.ts'
export { type DatasetReload, type ReloadOptions, type ReloadReport, reload } from './operations/reload/reload.ts'
export { type RepairOptions, type RepairReport, repair } from './operations/repair.ts'
export { type HeldWork, type ResumeOptions, type ResumeReport, resume } from './operations/resume.ts'
export { type RewriteResult, repartition, type WidenOptions, widen } from './operations/rewrite.ts'
export type { CurrentStatus } from './operations/status/current-status.ts'
export type { HoldStatus } from './operations/status/standing.ts'
export type { PartitionStatus } from './operations/status/status.ts'
export { type DatasetStatus, type StatusOptions, type StatusReport, status } from './operations/status/status.ts'
export type { TableFailure } from './operations/tasks.ts'
export {
  type CancelOptions,
  type CancelResult,
  type CompactOptions,
  cancelTask,
  compact,
  expire,
  listTasks,
  type MaintenanceResult,
  type TaskQuery,
  type VacuumOptions,
  vacuum,
} from './operations/tasks.ts'
export { type PendingPartition, type WaitOptions, type WaitReport, waitThrough } from './operations/wait.ts'
export { DiscardPolicy, RetryPolicy, SavePolicy } from './sink/built-in-policies.ts'
export type { CompactReport } from './tasks/compact/kind.ts'
export type { ExpiryReport } from './tasks/expire/expire.ts'
export type { TaskStatus } from './tasks/list.ts'
export type { LetterTransform, MendedEvent } from './tasks/replay/transform.ts'
export type { RewriteReport } from './tasks/rewrite/report.ts'
export type { VacuumReport } from './tasks/vacuum/vacuum.ts'
export { type TestEvent, type TestRun, TestSink, type TestSinkOptions } from './testing/test-sink.ts'
