import { sumOf } from '../../core/sum.ts'
import type { Remedy } from '../../operations/letters/remedy.ts'
import type { SummaryGroup } from '../../operations/letters/summary.ts'
import { plural } from '../wording.ts'

const MOST_SHOWN = 20

/** A paragraph for each of the largest groups. */
export function describeGroups(groups: SummaryGroup[]): string[] {
  const rest = groups.slice(MOST_SHOWN)
  const letters = sumOf(rest, ({ count }) => count)
  const more = `And ${plural(letters, 'letter')} of ${plural(rest.length, 'more kind')}: use a filter, or --json.`
  return [
    ...groups.slice(0, MOST_SHOWN).flatMap((group) => ['', ...describeGroup(group)]),
    ...(rest.length > 0 ? ['', more] : []),
  ]
}

function describeGroup(group: SummaryGroup): string[] {
  const { count, code, dataset, topic, schemaId, path, messages, first, last, example, remedy } = group
  const place = Object.entries({ dataset, topic: topic === dataset ? undefined : topic, schema: schemaId, field: path })
  const named = place.flatMap(([name, value]) => (value === undefined ? [] : `${name} ${value}`))
  const times = first === last ? first : `${first} to ${last}`
  return [
    `${plural(count, 'letter')}: ${code}, ${named.join(', ')}`,
    ...messages.map((each, index) => {
      const share = each.count < count ? ` (${each.count.toLocaleString('en-US')})` : ''
      return `  ${index === 0 ? 'why ' : '    '}     ${each.message}${share}`
    }),
    ...(times ? [`  when     ${times}`] : []),
    `  example  ${example}`,
    ...describeRemedy(remedy).map((line, index) => `  ${index === 0 ? 'remedy' : '      '}   ${line}`),
  ]
}

export const describeRemedy = ({ advice, preparation, command, effect, otherwise }: Remedy) =>
  [advice, preparation, command, effect, otherwise?.advice, otherwise?.command].filter((line) => line !== undefined)
