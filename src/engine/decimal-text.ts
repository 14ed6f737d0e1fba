/** Beyond this many places, the text has an exponent rather than a run of zeros. */
const MOST_PLACES = 1000

export function decimalText(unscaled: bigint, scale: number): string {
  if (Math.abs(scale) > MOST_PLACES) return `${unscaled}E${-scale}`
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale))
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0')
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`
}
