#!/usr/bin/env node
import { report } from './output.ts'
import { createProgram } from './program.ts'

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error) => process.exit(error.code === 'EPIPE' ? 0 : report(error)))
process.on('uncaughtException', (error) => process.exit(report(error)))

try {
  await createProgram().parseAsync()
} catch (error) {
  process.exitCode = report(error)
}
// A plugin's timer or socket must not keep a finished command alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))))
process.exit()
