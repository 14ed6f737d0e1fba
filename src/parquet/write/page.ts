import { grown, NO_BYTES, viewOf } from '../../engine/grow.ts'
import { stage } from '../../engine/stage.ts'

/** Only a very large value makes a page of this size. It came through the stage, whose memory is there already. */
const STAGED_FROM = 4 << 20

/** The uncompressed body of the page in hand. A large one is built on the stage, so no column may still have values there. */
export class Page {
  size = 0
  private own = NO_BYTES
  private bytes: Uint8Array = this.own
  private view = viewOf(this.bytes)

  get body(): Uint8Array {
    return this.bytes.subarray(0, this.size)
  }

  restart(): void {
    this.size = 0
    if (this.bytes !== this.own) this.use(this.own)
  }

  reserve(more: number): DataView {
    const needed = this.size + more
    if (needed <= this.bytes.length) return this.view
    if (needed < STAGED_FROM) {
      this.own = grown(this.own, needed)
      this.use(this.own)
    } else if (needed <= stage.bytes.length) {
      stage.clear()
      stage.bytes.set(this.body)
      this.use(stage.bytes)
    } else this.use(grown(this.body, needed))
    return this.view
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length)
    this.bytes.set(bytes, this.size)
    this.size += bytes.length
  }

  private use(bytes: Uint8Array): void {
    this.bytes = bytes
    this.view = viewOf(bytes)
  }
}
