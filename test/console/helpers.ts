import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { request } from 'node:http'
import { resolve } from 'node:path'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'
import { serve } from '../../src/daemon/monitor/http.ts'
import { createConsole } from '../../src/index.ts'

/** Starts `sluice console` on a free port. */
export async function startConsole(lake, ...flags) {
  lake.file('sluice.json', lake.json)
  const args = [resolve('dist/cli/main.js'), 'console', '--port', '0', ...flags]
  const child = spawn(process.execPath, args, { cwd: lake.folder, stdio: ['ignore', 'pipe', 'inherit'] })
  onTestFinished(() => void child.kill('SIGKILL'))
  const [line] = await once(child.stdout, 'data')
  return { child, url: /http:\S+/.exec(line)[0] }
}

/** The console as it answers on the config's address, though the test itself stays on loopback. */
export async function consoleFor(lake, options = {}) {
  const server = await serve({
    port: 0,
    host: '127.0.0.1',
    log: lake.log,
    pages: createConsole(lake.config(), options),
  })
  onTestFinished(() => server.close())
  return `http://127.0.0.1:${server.port}/`
}

/** Unlike `fetch`, it can send any Host header. */
export async function ask(url, headers = {}, method = 'GET') {
  const [response] = await once(request(url, { headers, method, agent: false }).end(), 'response')
  return { status: response.statusCode, headers: response.headers, body: await text(response) }
}

/** A page's words, with one space between them. */
export async function textOf(url) {
  return (await ask(url)).body.replace(/<[^>]*>/g, ' ').replace(/\s+/g, ' ')
}
