import { describe, expect, it } from 'vitest'
import { duration, readTime } from '../../src/config/schema/values.ts'

const NOW = Date.parse('2027-01-02T10:20:30Z')

describe('a written time', () => {
  it.each([
    ['2027-01-02 09:00:38', '2027-01-02T09:00:38Z'],
    ['  2027-01-02   09:00:38 UTC ', '2027-01-02T09:00:38Z'],
    ['2027-01-02T09:00:38.250', '2027-01-02T09:00:38.250Z'],
    ['2027-01-02 9:00', '2027-01-02T09:00Z'],
    ['2027-01-02 09:00 +01:00', '2027-01-02T08:00Z'],
    ['2027-01-02', '2027-01-02T00:00Z'],
    ['1970-01-01 00:00:00', '1970-01-01T00:00Z'],
    ['+057000-01-02 09:00:38', '+057000-01-02T09:00:38Z'],
    ['09:00', '2027-01-02T09:00Z'],
    ['9:00:38', '2027-01-02T09:00:38Z'],
    ['17:00+02', '2027-01-02T15:00Z'],
    ['2h', '2027-01-02T08:20:30Z'],
    ['2h ago', '2027-01-02T08:20:30Z'],
    ['1h30m', '2027-01-02T08:50:30Z'],
    [' 1h 30m  ago', '2027-01-02T08:50:30Z'],
    ['1 hour 30 mins ago', '2027-01-02T08:50:30Z'],
    ['500ms', '2027-01-02T10:20:29.500Z'],
    ['now', '2027-01-02T10:20:30Z'],
  ])('"%s" is %s', (text, iso) => {
    expect(readTime(text, NOW)).toBe(Date.parse(iso))
  })

  it.each(['', 'ago', '5', '1h30', '1M', '2 months ago', '25:00', '2027-02-30 09:00', '09:00 CET', '-2h', 'soon'])(
    '"%s" is refused',
    (text) => {
      expect(readTime(text, NOW)).toBeUndefined()
    },
  )
})

it('adds up the terms of a duration', () => {
  expect(duration.parse('1d2h3m4s5ms')).toBe(93_784_005)
})
