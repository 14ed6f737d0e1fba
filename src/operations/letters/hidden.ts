import { NonRecoverableEventError } from '../../core/errors.ts'
import type { DecodedFields } from '../../formats/format.ts'
import { Layout, type RowShape } from '../../formats/layout.ts'
import { hiddenPath } from '../../formats/rules/clear-paths.ts'
import { FieldRules } from '../../formats/rules/field-rules.ts'
import { suspectsOf } from '../../formats/rules/renames.ts'
import type { Ruling } from '../../formats/rules/ruling.ts'
import type { WriterSchema } from '../../formats/writer-schema.ts'
import type { Dataset } from '../../lake/lake.ts'
import { FilterError, type LetterFilter } from '../../letters/filter.ts'
import type { Letter } from '../../letters/stored-letter.ts'
import { recordOf } from '../../sink/rows/record-tables.ts'
import { openLayout } from '../../sink/rows/recorded-rules.ts'

// Letters keep events whole. Only an export gives out what their dataset's field rules hide.

export const HIDDEN = '(hidden)'

/** Each letter of a list asks for them. */
const parsedRules = new WeakMap<Dataset['config'], FieldRules | undefined>()

/** Undefined if the dataset hides nothing. */
export function hidingRules({ config }: Dataset): FieldRules | undefined {
  if (!parsedRules.has(config)) parsedRules.set(config, FieldRules.of(config))
  const rules = parsedRules.get(config)
  return rules?.hidesAny ? rules : undefined
}

/** A decoded key may repeat any field of the value. */
export function hidesKey(dataset: Dataset): boolean {
  const rules = hidingRules(dataset)
  if (!rules) return false
  const scope = rules.root.enter([rules.added.key])
  return !['bytes', 'string'].includes(dataset.config.key) || scope.action !== 'keep' || scope.hidesInside(false)
}

/** Whether a search finds a letter would tell what is hidden, a character at a time. */
export function refuseHiddenSearch({ topic, key, contains }: LetterFilter, datasets: Dataset[]): void {
  const searched = datasets.filter(
    (dataset) => topic === undefined || dataset.reads(topic) || !datasets.some((any) => any.reads(topic)),
  )
  function refuse(option: string, what: string, hides: (dataset: Dataset) => unknown) {
    const hiding = searched.find(hides)
    if (!hiding) return
    throw new FilterError(option, (name) => {
      const other = searched.every(hides) ? '' : `give ${name('dataset')} another, or `
      return `the field rules of ${hiding.name} hide its letters' ${what}; ${other}search with sluice dlq export`
    })
  }
  if (contains !== undefined) refuse('contains', 'contents', hidingRules)
  if (key !== undefined) refuse('key', 'keys', hidesKey)
}

/** Its value is null, and so are a key and the headers' values that would not land as they are. */
export function withoutHidden(letter: Letter, dataset: Dataset): Letter & { isHidden?: true } {
  const rules = hidingRules(dataset)
  if (!rules) return letter
  const scope = rules.root.enter([rules.added.headers])
  const headers = letter.headers.map((each) =>
    dataset.config.headers && scope.enter([each.key]).action === 'keep' ? each : { ...each, value: null },
  )
  return { ...letter, key: hidesKey(dataset) ? null : letter.key, value: null, headers, isHidden: true }
}

/** @param isSound whether the bytes were read as they were written. If not, a text may run on into the next field */
export async function withHiddenFields(
  decoded: DecodedFields,
  writer: WriterSchema,
  { dataset, shape, isSound }: { dataset: Dataset; shape: RowShape; isSound: boolean },
): Promise<DecodedFields> {
  const rules = hidingRules(dataset)
  if (!rules) return decoded
  const table = dataset.isByRecord ? dataset.recordTable(recordOf(writer)) : dataset
  let layout = openLayout(await table.inspect(), shape)
  let compiled = layout.compile(writer, 'value')
  for (; compiled instanceof Layout; compiled = layout.compile(writer, 'value')) layout = compiled
  const ruling = layout.ruling as Ruling
  const isMisnamed = compiled instanceof NonRecoverableEventError && compiled.kind === 'ruled-name'
  const isKnown = !isMisnamed && !ruling.problemOf('value', true)
  const suspects = new Set([
    ...suspectsOf(ruling, 'value').flatMap((watch) => [...watch.suspects.keys()]),
    ...layout.copies.map(({ field }) => field),
  ])
  const fields = decoded.fields.map((field) => {
    const isText = /^("|0x)/.test(field.value)
    const path = hiddenPath(layout.buffer.schema, rules, suspects, field)
    const isClear = isKnown && (isSound || !isText) && path === undefined
    return isClear ? field : { ...field, path: path ?? field.path, value: HIDDEN }
  })
  return { ...decoded, fields }
}
