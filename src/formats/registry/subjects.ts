import { jsonOf } from '../../core/http.ts'

/** The prefix, such as `:.eu:`, of a subject in another context than the default one. Each context has its own ids. */
export const contextOf = (subject: string | null | undefined) => /^:\.[^:]*:/.exec(subject ?? '')?.[0]

export const inContext = (context: string | undefined, subject: string) =>
  contextOf(subject) ? subject : `${context ?? ''}${subject}`

/** The subjects of a record under RecordNameStrategy and TopicRecordNameStrategy, in place of its topic's own. */
export function recordSubjects(schema: string, topicSubject: string): string[] {
  const { name, namespace } = Object(jsonOf(Buffer.from(schema)))
  if (typeof name !== 'string') return []
  const fullName = namespace && !name.includes('.') ? `${namespace}.${name}` : name
  return [fullName, topicSubject.replace(/(key|value)$/, () => fullName)]
}
