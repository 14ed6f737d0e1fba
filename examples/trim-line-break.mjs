// A transform for `sluice dlq replay --transform`. It mends the events to which a producer added a line break.
// Returning null leaves a letter as it is.
export default function mend(event, cause) {
  const failsAtLineBreak = cause.path === undefined && event.value?.subarray(cause.byte).toString() === '\r\n'
  return failsAtLineBreak ? { ...event, value: event.value.subarray(0, -2) } : null
}
