// Loaded into a daemon before Sluice. Its date is then off by the milliseconds in a file, and its timers are not.
import { readFileSync } from 'node:fs'

const RealDate = Date
let error = 0

const read = () => {
  error = Number(readFileSync(process.env.SOAK_CLOCK_ERROR, 'utf8'))
}
setInterval(read, 200).unref()
read()

const now = () => RealDate.now() + error

globalThis.Date = new Proxy(RealDate, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [now()], newTarget),
  get: (target, key) => (key === 'now' ? now : target[key]),
})
