import { stat } from 'node:fs/promises'
import { homedir } from 'node:os'
import { join } from 'node:path'

const LOOK_INTERVAL = 1000

/** Tells when AWS's shared files were rewritten. The SDK keeps the keys that it finds in them for ever. */
export class CredentialFiles {
  private readonly files = [
    process.env.AWS_SHARED_CREDENTIALS_FILE || '~/.aws/credentials',
    process.env.AWS_CONFIG_FILE || '~/.aws/config',
  ].map((file) => (file.startsWith('~/') ? join(homedir(), file.slice(2)) : file))
  private readonly versions = ['', '']
  private lookedAt = -Infinity
  private looking = Promise.resolve('')

  /** A text that changes with the files. Unless `isUrgent`, it may be up to a second old. */
  version({ isUrgent = false } = {}): Promise<string> {
    if (isUrgent || performance.now() - this.lookedAt >= LOOK_INTERVAL) {
      this.lookedAt = performance.now()
      this.looking = this.looking.then(() => this.look())
    }
    return this.looking
  }

  private async look(): Promise<string> {
    for (const [index, file] of this.files.entries()) {
      const found = await stat(file).catch(() => null)
      // One that is missing or empty may be halfway through its rewrite.
      if (found?.size) this.versions[index] = `${found.ino} ${found.size} ${found.mtimeMs} ${found.ctimeMs}`
    }
    return this.versions.join()
  }
}
