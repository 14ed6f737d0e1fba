// The numbers of Protobuf's loop that TypeScript and the engine agree on. Both compilers read this file.

/** Defects, beside those of codes.ts. */
export const BAD_TAG = -20
export const WRONG_WIRE_TYPE = -21
/** No fault: a value replaces or joins an earlier one, so the event has to be merged first. */
export const UNMERGED = -22
/** Of a message that lands as one value. */
export const HAS_UNKNOWN = -23
export const LACKS_REQUIRED = -24

/** Wire types. */
export const VARINT = 0
export const I64 = 1
export const LEN = 2
export const START_GROUP = 3
export const END_GROUP = 4
export const I32 = 5

/** What a field does with its value. */
export const TEXT = 0
export const INTEGER = 1
export const BITS_64 = 2
export const MESSAGE = 3
export const ENUM = 4
export const BOOLEAN = 5
export const BITS_32 = 6
export const ZIGZAG = 7
export const FIXED_INTEGER = 8
export const WIDE_INTEGER = 9
export const FLOAT_AS_DOUBLE = 10
export const BYTES = 11
export const TIMESTAMP = 12
export const DATE = 13
export const DECIMAL = 14
export const CONVERT = 15
export const GROUP = 16
// These match no tag, and take any wire type.
export const SKIP = 17
export const FAIL = 18
/** For the fields that the schema lacks. */
export const KEEP = 19

export const NO_TAG = -1
/** The converter that every program has first. It gives the whole value with each field once. */
export const MERGER = 0
