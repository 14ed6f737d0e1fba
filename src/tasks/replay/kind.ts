import { z } from 'zod'
import type { Kind } from '../kind.ts'
import type { ReplayReport } from './replayer.ts'

/** Turns the letters that now parse into rows. */
export const replayKind = {
  name: 'replay' as const,
  command: ['dlq', 'replay'],
  parameters: z.unknown(),
  isHomeOnly: true,
  digest: async ({ config }, dataset) => (await import('./replay-work.ts')).replaySettings(config, dataset),
  work: async (run) => (await import('./replay-work.ts')).replayWork(run.context, run.target)(run),
} satisfies Kind<unknown, ReplayReport>
