import type { Log } from '../../core/log.ts'
import type { Layout } from '../../formats/layout.ts'

/** Tells, once for each cause, of rows that land in a partition which is probably not the one meant. */
export class PartitionWarnings {
  private readonly given = new Set<string>()

  constructor(
    private readonly table: string,
    private readonly log: Log | undefined,
  ) {}

  review({ shape, partitioner, sourceless }: Layout): void {
    for (const [index, { name, source }] of shape.partitionBy.entries()) {
      const subject = `partitionBy[${index}].source "${source}"`
      const doubt = partitioner.doubts.get(name)
      if (doubt) this.warn(`${subject} ${doubt}`, {})
      const schemaId = sourceless.get(name)
      if (schemaId !== undefined)
        this.warn(`${subject} is not in a writer's schema, whose events go to the null partition`, { schemaId })
    }
  }

  private warn(message: string, fields: object): void {
    if (!this.given.has(message)) this.log?.warn({ table: this.table, ...fields }, message)
    this.given.add(message)
  }
}
