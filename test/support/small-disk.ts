import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, onTestFinished } from 'vitest'

const mount = (folder: string, bytes: number) =>
  spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${bytes}`, 'tmpfs', folder]).status === 0

function canMount(): boolean {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-disk-'))
  const isMounted = mount(folder, 4096)
  if (isMounted) execFileSync('umount', [folder])
  rmdirSync(folder)
  return isMounted
}

/** No install gives the right to mount, so without it these are skipped loudly also in CI. */
export function describeWithSmallDisk(name: string, body: () => void): void {
  if (canMount()) return void describe(name, body)
  process.stderr.write(`SKIPPED: "${name}" needs the right to mount a tmpfs\n`)
  describe.skip(name, body)
}

/** A file system of its own at `folder`, until the test ends. */
export function smallDisk(folder: string, bytes = 8 << 20) {
  mkdirSync(folder, { recursive: true })
  if (!mount(folder, bytes)) throw new Error(`cannot mount a tmpfs at ${folder}`)
  onTestFinished(() => void execFileSync('umount', ['--lazy', folder]))
  const filler = join(folder, 'filler')
  return {
    /** Takes every free byte, as another program would. */
    fill() {
      try {
        writeFileSync(filler, Buffer.alloc(bytes), { flag: 'a' })
      } catch (error) {
        if (error.code !== 'ENOSPC') throw error
      }
    },
    clear: () => rmSync(filler),
  }
}
