import type { DecodedField, DecodedFields } from './format.ts'

const MOST_FIELDS = 1000
export const MOST_CHARACTERS = 1000

export const shortened = (text: string) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text)

/** Gathers an event's values for people to read. */
export class FieldList {
  private readonly fields: DecodedField[] = []
  private isCut = false

  /** @param origin that of the frame */
  constructor(private readonly origin: number) {}

  /** Returns whether there was room for the value, which starts at `from`. */
  add(path: string, value: string, from: number): boolean {
    const { fields, origin } = this
    this.isCut = fields.length >= MOST_FIELDS
    if (!this.isCut)
      fields.push({ path: path || 'value', value: shortened(value), byte: origin < 0 ? undefined : from - origin })
    return !this.isCut
  }

  finish(isWhole: boolean): DecodedFields {
    return { fields: this.fields, isCut: this.isCut, isWhole }
  }
}
