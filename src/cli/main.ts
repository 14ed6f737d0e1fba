#!/usr/bin/env node
import { SluiceError } from '../core/errors.ts'
import { report } from './output.ts'
import { createProgram } from './program.ts'

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error) => process.exit(error.code === 'EPIPE' ? 0 : report(error)))
process.on('uncaughtException', (error) => process.exit(report(error)))

// With nothing left to run, Node would exit with status 13 and no word. This waits for the exit itself, since the
// loading of plugins also listens for `beforeExit`, and knows which of them is to blame.
function reportStuck() {
  const reason = "a plugin's promise can never settle; check the parser, the transform and the failure policy"
  process.exitCode = report(new SluiceError('STALLED', reason))
}
process.once('beforeExit', () => process.once('exit', reportStuck))

try {
  await createProgram().parseAsync()
} catch (error) {
  process.exitCode = report(error)
}
process.off('exit', reportStuck)
// A plugin's timer or socket must not keep a finished command alive.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write('', flushed))))
process.exit()
