import { readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'

/** Saves letters, but does what the file `options.switch` says, such as `throw sync`. Each time shows on standard output. */
export default async function build({ options, deadLetters }) {
  const mayFail = async (call) => {
    const isSet = (fault) => readFileSync(options.switch, 'utf8') === `${fault} ${call}`
    if (isSet('throw') || isSet('hang')) process.stdout.write(`${call}\n`)
    if (isSet('throw')) throw new Error(`injected into ${call}`)
    while (isSet('hang')) await setTimeout(200)
  }
  await mayFail('build')
  return {
    async handle(event, cause) {
      if (!event.key.toString().startsWith('dropped')) deadLetters.add(event, cause)
      await mayFail('handle')
    },
    async sync() {
      await deadLetters.sync()
      await mayFail('sync')
    },
    close: () => mayFail('close'),
  }
}
