import { isLosslessNumber } from 'lossless-json'
import { decimalOf, decimalText } from '../../engine/types.ts'
import type { ExactJson } from '../../formats/format.ts'
import type { FieldRules } from '../../formats/rules/field-rules.ts'
import type { LeafValues } from '../../tasks/rows/leaf-values.ts'

const HEX = /^0x(?:[\da-f]{2})+$/i
const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i

/** The same for all spellings of a plain number or a boolean. Undefined for any other text. */
export function literalOf(text: string): string | undefined {
  if (/^(true|false)$/i.test(text)) return text.toLowerCase()
  const [, sign, whole, places = ''] = /^([+-]?)(\d+)(?:\.(\d*))?$/.exec(text) ?? []
  if (whole === undefined) return undefined
  const digits = `${BigInt(whole)}.${places}`.replace(/\.?0*$/, '')
  return sign === '-' && digits !== '0' ? `-${digits}` : digits
}

/** Of an entry that is a number or a boolean, as `literalOf` spells it. */
function literalAt(values: LeafValues, entry: number): string {
  const value = values.valueAt(entry)
  const { type } = values.leaf
  const decimal = type.startsWith('decimal') && decimalOf(type)
  return decimal ? (literalOf(decimalText(value as bigint, decimal.scale)) as string) : String(value)
}

export const bytesOfHex = (text: string) => (HEX.test(text) ? Buffer.from(text.slice(2), 'hex') : undefined)

/** Visits the entries that are not null. */
export function forEachValue({ starts, reps }: LeafValues, visit: (entry: number, row: number) => void): void {
  for (let entry = 0, row = -1; entry < starts.length; entry++) {
    if (!reps || reps[entry] === 0) row++
    if (starts[entry] >= 0) visit(entry, row)
  }
}

/** By some form of a value, the numbers of the conditions that ask for it. */
class Forms extends Map<string, number[]> {
  add(form: string | undefined, condition: number): void {
    if (form !== undefined) this.set(form, [...new Set([...(this.get(form) ?? []), condition])])
  }
}

/** The values that the conditions give one field, in every form that a column or an event may have them in. */
export class Wanted {
  /** Whether an event or some JSON text was seen to have the field. */
  isSeen = false
  /** These two go by bytes, as Latin-1, so that no stored string has to be decoded. */
  private readonly texts = new Forms()
  private readonly bytes = new Forms()
  private readonly literals = new Forms()
  private readonly lengths = new Set<number>()

  /** @param paths where an event may have the field. `*` stands for any key of a map */
  constructor(
    readonly field: string,
    readonly paths: Set<string>,
    private readonly rules: FieldRules | undefined,
  ) {}

  /** Rows from before a rule hold a value as it is, and later ones its hash, so both are wanted. */
  add(value: string, condition: number): void {
    const isUuid = UUID.test(value)
    const spellings = [value, value.normalize('NFC'), value.normalize('NFD'), isUuid ? value.toLowerCase() : value]
    const texts = spellings.map((each) => Buffer.from(each))
    const raw = texts.concat(bytesOfHex(isUuid ? `0x${value.replaceAll('-', '')}` : value) ?? [])
    const { rules } = this
    const hashes = rules?.hashKey === undefined ? [] : raw.map((each) => Buffer.from(rules.hash(each)))
    for (const each of [...texts, ...hashes]) this.texts.add(each.toString('latin1'), condition)
    for (const each of [...raw, ...hashes]) {
      this.bytes.add(each.toString('latin1'), condition)
      this.lengths.add(each.length)
    }
    this.literals.add(literalOf(value), condition)
  }

  /** The conditions that an entry meets, if any. It must not be null. */
  inColumn(values: LeafValues, entry: number): number[] | undefined {
    if (values.width > 0) return this.literals.get(literalAt(values, entry))
    const [start, length] = [values.starts[entry], values.lengthAt(entry)]
    if (!this.lengths.has(length)) return undefined
    const forms = values.leaf.type === 'string' ? this.texts : this.bytes
    return forms.get(values.bytes.toString('latin1', start, start + length))
  }

  /** The same for a single value of an event, in which bytes are hex. */
  inJson(value: ExactJson): number[] | undefined {
    if (isLosslessNumber(value) || typeof value === 'boolean') return this.literals.get(literalOf(String(value)) ?? '')
    if (typeof value !== 'string') return undefined
    const asText = this.texts.get(Buffer.from(value).toString('latin1'))
    return asText ?? this.bytes.get(bytesOfHex(value)?.toString('latin1') ?? '')
  }
}
