// The numbers that TypeScript and the engine agree on. Both compilers read this file.

/** Why a value cannot be read. They are negative, so that a reader can return one in place of a position. */
export const TRUNCATED = -1
export const BAD_INTEGER = -2
export const BAD_LENGTH = -3
export const BAD_BOOLEAN = -4
export const BAD_INDEX = -5
export const BAD_UTF8 = -6
export const BAD_COUNT = -7
export const BAD_DECIMAL = -8
export const DUPLICATE_KEY = -9
export const NOT_TEXT = -10
export const DOES_NOT_FIT = -11
export const UNKNOWN_SYMBOL = -12
export const MISMATCH = -13
export const TOO_LARGE = -14
export const TOO_DEEP = -15
export const HUGE_DECIMAL = -16
/** A converter has thrown the cause. */
export const THROWN = -17
export const LEFT_OVER = -18
export const TOO_MANY_HEADERS = -19
export const UNMET_DEMAND = -42

/** Text for a timestamp column is no time that the column holds. */
export const NOT_A_TIME = -41
/** No fault of the event, which is good: one of its times needs a sibling for its nanoseconds. */
export const LACKS_NANOS = -40

/** The parts of an event in which a defect can be. */
export const IN_VALUE = 0
export const IN_KEY = 1
export const IN_HEADERS = 2
export const IN_RULES = 3
export const IN_DEMANDS = 5
/** In place of a part: nothing is wrong, but the event is not wanted. */
export const SKIPPED = 4

/** What rules.ts and demands.ts ask of a row, and what the first does to an entry of a map. */
export const EQUALS = 0
export const IS_NULL = 1
export const COUNT_HASHES = 2
export const COUNT_TEXT = 3
export const REFUSE_VALUE = 4
export const REFUSE_KEY = 5
export const IS_TOMBSTONE = 6
/** As a failure's step, it has the column's index added. */
export const IS_COPY = 7
export const PASSES = 8
export const KEEP = 0
export const HASH = 1
export const DROP = 2
/** A hash in hex. */
export const HASH_BYTES = 64
/** In place of its column, marks a name that is given in lower case and matches any. */
export const ANY_CASE = 1

/** How Debezium spells a value that has not changed: as text or bytes, as bytes in JSON, as an hstore, and as a UUID. */
export const UNAVAILABLE = '__debezium_unavailable_value'
export const UNAVAILABLE_BASE64 = 'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=='
export const UNAVAILABLE_HSTORE = '{"__debezium_unavailable_value":"__debezium_unavailable_value"}'
export const UNAVAILABLE_UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a'

/** Which events may join a run: none; any with a value; or any whose prefix has a schema id that has begun a run. */
export const ALONE = 0
export const ANY_VALUE = 1
export const KNOWN_ID = 2
/** Or any JSON with the same envelope, or likewise none. */
export const SAME_WRAPPING = 3
/** Any with a value that has neither a prefix nor a header that may name a schema. */
export const NO_ID = 4

/** The size of a value that carries its own length, and of one that is the rest of the event. */
export const SIZED = -1
export const REST = -2
/** The scale of a decimal that has it before its digits, as an int. */
export const VARIABLE_SCALE = -1

/** The loop that reads a program, which is its second word. */
export const AVRO_LOOP = 0
export const PROTOBUF_LOOP = 1
export const JSON_LOOP = 2
export const PLAIN_KEY_LOOP = 3

/** What members.ts does for a member that an event leaves out. */
export const GAP_NULLS = 0
export const GAP_VALUE = 1
export const GAP_REQUIRED = 2

/** A program's operations. avro.ts and avro-skip.ts say what the operands of each are. */
export const END = 0
export const STRING = 1
export const SPAN = 2
export const INTEGER = 3
export const BITS = 4
export const FLOAT_AS_DOUBLE = 5
export const BOOLEAN = 6
export const ENUM = 7
export const UUID = 8
export const DECIMAL = 9
export const CONVERT = 10
export const ABSENT = 11
export const UNION = 12
export const BLOCKS = 13
export const NEXT_ITEM = 14
export const DEFAULT = 15
export const RESUME = 16
export const SKIP = 17
export const FAIL = 18
export const RECORD = 19
export const NANO_TIME = 20
export const ISO_TIME = 21

/** Text that is made from events, such as JSON, ends a run once there is this much. */
export const MOST_MADE = 1 << 20

export const COLUMN_SIZE = 112
/** Statistics keep so many bytes of a string. */
export const BOUND_BYTES = 256
