import { FILE_RETENTION, LOG_RETENTION } from './protocol.ts'

const BOOLEAN = { form: /^(true|false)$/, wanted: 'true or false' }
/** The form that Spark and delta-rs both read. */
const INTERVAL = {
  form: /^interval \d{1,9} (second|minute|hour|day|week)s?$/,
  wanted: 'seconds, minutes, hours, days or weeks, written as "interval 30 days"',
}

/** Delta's properties that Sluice obeys, or that bind only other writers, and that need no table feature. */
const SETTABLE = new Map([
  ['delta.appendOnly', BOOLEAN],
  [FILE_RETENTION, INTERVAL],
  [LOG_RETENTION, INTERVAL],
  ['delta.enableExpiredLogCleanup', BOOLEAN],
  ['delta.isolationLevel', { form: /^([Ss]|[Ww]riteS)erializable$/, wanted: 'Serializable or WriteSerializable' }],
])

/** Any other of Delta's would promise readers something that Sluice does not do, or make it refuse its own table. */
export function deltaPropertyProblem(key: string, value: string): string | undefined {
  if (!/^delta\./i.test(key)) return undefined
  const rule = SETTABLE.get(key)
  if (!rule) return `Sluice cannot honour this property; of Delta's it takes ${[...SETTABLE.keys()].join(', ')}`
  return rule.form.test(value) ? undefined : `must be ${rule.wanted}`
}
