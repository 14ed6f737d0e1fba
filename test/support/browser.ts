import { execFile } from 'node:child_process'
import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { promisify } from 'node:util'
import { type Browser, chromium, type Page } from 'playwright-core'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { describeNeeding } from './needing.ts'

/** Chromium would otherwise call its maker's hosts. */
const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]

const findChromium = () =>
  process.env.CHROMIUM ||
  process.env.PATH.split(delimiter)
    .flatMap((folder) => ['chromium', 'chromium-browser'].map((name) => join(folder, name)))
    .find((file) => existsSync(file))

async function installChromium() {
  const apt = (...args) =>
    promisify(execFile)('apt-get', ['-qq', '-o', 'DPkg::Lock::Timeout=300', ...args], {
      env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' },
    })
  await apt('update')
  await apt('install', '--yes', '--no-install-recommends', 'chromium', 'fonts-dejavu-core')
}

/** A `describe` whose tests open pages in Chromium. Where that is missing, root installs it under CI=true. */
export function describeWithBrowser(name: string, body: (newPage: (options?) => Promise<Page>) => void): void {
  const isThere = !!findChromium() || (process.env.CI === 'true' && process.getuid?.() === 0)
  describeNeeding({ isThere, named: 'chromium on the PATH, or its path in CHROMIUM' }, name, () => {
    let browser: Browser
    beforeAll(async () => {
      if (!findChromium()) await installChromium()
      browser = await chromium.launch({ executablePath: findChromium(), args: OFFLINE })
    })
    afterAll(() => browser?.close())
    body(async (options = {}) => {
      const context = await browser.newContext({ viewport: { width: 1240, height: 800 }, ...options })
      onTestFinished(() => context.close())
      return context.newPage()
    })
  })
}
