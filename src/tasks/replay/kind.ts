import { z } from 'zod'
import type { Kind } from '../kind.ts'
import type { ReplayReport } from './replayer.ts'

/** Turns the letters that now parse into rows. */
export const replayKind = {
  name: 'replay' as const,
  command: ['dlq', 'replay'],
  parameters: z.unknown(),
  isHomeOnly: true,
  digest: async ({ lake, config }) => (await import('./replay-work.ts')).replaySettings(lake.config, config),
  async work(run) {
    const { lake, name, dataset } = run.target
    const { replayWork } = await import('./replay-work.ts')
    const { config, store, log, node, clock } = lake
    const context = { config, store, log, node, clock, capacity: await lake.capacity() }
    return replayWork(context, { name, home: name, isHome: true, dataset: dataset.config })(run)
  },
} satisfies Kind<unknown, ReplayReport>
