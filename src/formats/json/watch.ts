import type { Field } from '../../engine/types.ts'
import * as json from '../../engine/wasm/json-codes.ts'
import type { RenameWatch } from '../format.ts'
import type { ProgramWriter } from '../program-writer.ts'

/** Lays out the state and the notices of engine/wasm/json-watch.ts. */
export class Watches {
  private readonly first: number

  constructor(
    private readonly out: ProgramWriter,
    private readonly watches: readonly RenameWatch[],
  ) {
    this.first = out.add(watches.map(() => 0))
  }

  /** The last words of the node around the root. */
  get state(): number[] {
    return [this.watches.length, this.first]
  }

  /**
   * Those of the node around a member, if any watch is to hear of it.
   * @param isDeclared whether the writer's schema has the member
   */
  noticesOf(field: Field, isDeclared: boolean): number[] | undefined {
    const notices = this.watches.flatMap((watch, index) => {
      const state = this.first + 4 * index
      if (watch.ruled.has(field)) return [[state, json.RULED, 0]]
      if (watch.holders.has(field)) return [[state, json.HOLDER, 0]]
      const path = watch.suspects.get(field)
      if (path === undefined || (isDeclared && watch.isDeclared)) return []
      const step = this.out.addStep({ path, what: 'the JSON', detail: watch.message, kind: 'ruled-field' }, [0])
      return [[state, json.SUSPECT, step]]
    })
    return notices.length > 0 ? [notices.length, this.out.add(notices.flat())] : undefined
  }
}
