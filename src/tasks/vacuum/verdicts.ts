import { posix } from 'node:path'
import { isAbsolute } from '../../store/paths.ts'
import type { StoredObject } from '../../store/store.ts'
import { fromLogPath } from '../../table/delta/actions.ts'

/** What the log says about some files. */
export class Verdicts {
  private readonly byName = new Map<string, StoredObject[]>()
  private readonly kept = new Set<StoredObject>()
  private readonly removed = new Set<StoredObject>()
  /** Another engine may escape a file's folders in another way, so these may be needed. */
  private readonly namesakes = new Set<StoredObject>()

  constructor(private readonly files: StoredObject[]) {
    for (const file of files) {
      const namesakes = this.byName.get(posix.basename(file.path))
      if (namesakes) namesakes.push(file)
      else this.byName.set(posix.basename(file.path), [file])
    }
  }

  keep(path: string): void {
    // An absolute address may be that of a file of this table.
    for (const file of this.named(path)) (file.path === path || isAbsolute(path) ? this.kept : this.namesakes).add(file)
  }

  noteRemoval(uri: string, isRecent: boolean): void {
    const path = fromLogPath(uri)
    if (isRecent) this.keep(path)
    else for (const file of this.named(path)) if (file.path === path) this.removed.add(file)
  }

  result(): { removed: StoredObject[]; unknown: StoredObject[] } {
    const unneeded = this.files.filter((file) => !this.kept.has(file))
    return {
      removed: unneeded.filter((file) => this.removed.has(file)),
      unknown: unneeded.filter((file) => !this.removed.has(file) && !this.namesakes.has(file)),
    }
  }

  private named(path: string): StoredObject[] {
    return this.byName.get(posix.basename(path)) ?? []
  }
}
