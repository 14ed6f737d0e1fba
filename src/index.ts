export { type Config, loadConfig, parseConfig } from './config/load.ts'
export { createConsole } from './console/handler.ts'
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
export type { EntityParser, EntityParserBuilder, ParsedEntity, ParserContext } from './core/parser.ts'
export type {
  CountedAttempt,
  DeadLetters,
  FailedAttempt,
  FailurePolicy,
  FailurePolicyBuilder,
  PluginContext,
  PolicyContext,
} from './core/policy.ts'
export type { Token, TokenProvider } from './core/token-cache.ts'
export { type AuditOptions, type AuditReport, audit } from './daemon/audit.ts'
export { type CheckOptions, check } from './daemon/check.ts'
export { type DaemonOptions, runDaemon } from './daemon/daemon.ts'
export { acceptLostLetters, type LossQuery, type LossResult } from './daemon/dlq/accept-loss.ts'
export type { LetterProblem } from './daemon/dlq/left-out.ts'
export { exportLetters, type LetterPage, type ListedLetter, listLetters, type PageQuery } from './daemon/dlq/list.ts'
export { type PurgeQuery, type PurgeResult, purgeLetters } from './daemon/dlq/purge.ts'
export { type LetterQuery, UnknownLetterError } from './daemon/dlq/query.ts'
export type { Remedy } from './daemon/dlq/remedy.ts'
export { type ReplayQuery, type ReplayResult, replayLetters } from './daemon/dlq/replay.ts'
export { type ShownLetter, type ShowQuery, showLetter } from './daemon/dlq/show.ts'
export { type LetterSummary, type SummaryGroup, type SummaryQuery, summarizeLetters } from './daemon/dlq/summary.ts'
export { type IngestQuery, ingest } from './daemon/ingest.ts'
export {
  type SetOffsetsOptions,
  type SetOffsetsReport,
  type ShowOffsetsOptions,
  setOffsets,
  showOffsets,
} from './daemon/offsets.ts'
export { type RepairOptions, type RepairReport, repair } from './daemon/repair.ts'
export { type ResumeOptions, resume } from './daemon/resume.ts'
export { type StatusOptions, type StatusReport, status } from './daemon/status.ts'
export type { TableFailure } from './daemon/tasks/each-table.ts'
export {
  type CompactOptions,
  compact,
  type MaintenanceResult,
  type VacuumOptions,
  vacuum,
} from './daemon/tasks/maintain.ts'
export { type CancelOptions, type CancelResult, cancelTask, listTasks, type TaskQuery } from './daemon/tasks/manage.ts'
export type { CompactReport } from './daemon/tasks/work.ts'
export { type WaitOptions, type WaitReport, waitThrough } from './daemon/wait.ts'
export { LetterCache } from './dead-letters/digest.ts'
export type { LetterFilter } from './dead-letters/filter.ts'
export type { Letter } from './dead-letters/letter.ts'
export type { Multiplexer, MultiplexerBuilder } from './fair/multiplexer.ts'
export type { FairnessContext, Scheduler, SchedulerBuilder } from './fair/scheduler.ts'
export type { DatasetAudit, PartitionAudit } from './jobs/audit.ts'
export type { EpochAudit } from './jobs/audit-epoch.ts'
export type { CheckReport } from './jobs/check.ts'
export type { Place } from './jobs/destinations.ts'
export type { HoldStatus } from './jobs/holds.ts'
export type { IngestProgress, IngestResult } from './jobs/ingest.ts'
export type { HeldWork, ResumeReport } from './jobs/resume.ts'
export type { DatasetMoves, OffsetMove } from './jobs/set-offsets.ts'
export type { DatasetOffsets, PartitionOffsets } from './jobs/show-offsets.ts'
export type { DatasetStatus, PartitionStatus } from './jobs/status.ts'
export type { PendingPartition } from './jobs/wait.ts'
export { DiscardPolicy, RetryPolicy, SavePolicy } from './policy/built-in.ts'
export type { LetterTransform, MendedEvent } from './replay/transform.ts'
export type { BackoffPolicy } from './retry/backoff.ts'
export type { Failure, RetryRule } from './retry/plan.ts'
export type { TaskStatus } from './tasks/list.ts'
export { type TestEvent, type TestRun, TestSink, type TestSinkOptions } from './testing/test-sink.ts'
export type { VacuumReport } from './vacuum/vacuum.ts'
