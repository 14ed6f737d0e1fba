const ISO_TIME = /^(\d{4}-\d\d-(\d\d)T\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/

/** Undefined unless it is ISO text with an offset, on a day that exists. */
export function instantOf(text: unknown): { seconds: number; nanos: number } | undefined {
  const [, time, day, fraction = '', zone] = (typeof text === 'string' && ISO_TIME.exec(text)) || []
  // A day past the month's end would pass for one of the next.
  if (!time || new Date(`${time}Z`).getUTCDate() !== Number(day)) return undefined
  return { seconds: Date.parse(time + zone) / 1000, nanos: Number(fraction.padEnd(9, '0')) }
}
