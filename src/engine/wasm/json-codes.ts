// The numbers of JSON's loop that TypeScript and the engine agree on. Both compilers read this file.

/** Defects, beside those of codes.ts. */
export const NO_VALUE = -60
export const NO_KEY = -61
export const NO_COLON = -62
export const NO_COMMA = -63
export const BAD_NUMBER = -64
export const BAD_ESCAPE = -65
export const LONE_SURROGATE = -66
export const CONTROL_CHARACTER = -67
export const AFTER_VALUE = -68
export const UNKNOWN_KEY = -69
/** The value is sound, and of a kind that its node does not take. */
export const OTHER_KIND = -70
/** Its column cannot hold it, but could be replaced by one that does. */
export const NEEDS_WIDER = -71

/** What a node reads. */
export const SCALAR = 0
export const BOOLEAN = 1
export const OBJECT = 2
/** An object without members, whose column says that it is there. */
export const PRESENT = 3
export const ARRAY = 4
export const MAP = 5
export const CHOICE = 6
/** Any value, as the text that it is. */
export const VERBATIM = 7
export const PASS_OVER = 8
/** Only null, for a column whose type is a guess. */
export const GUESS = 9
/** These two stand around another node: the root, and a member that a watch for renamed fields is to hear of. */
export const WATCH = 10
export const NOTICE = 11

/** What a member is to a watch. */
export const RULED = 0
export const HOLDER = 1
export const SUSPECT = 2

/** What a scalar does with a string, and with a number. */
export const REFUSED = 0
export const CONVERTED = 1
export const AS_TEXT = 2
export const AS_SYMBOL = 3
export const AS_INSTANT = 4
export const AS_LOCAL_TIME = 5
export const AS_DATE = 6
export const AS_INTEGER = 7
export const AS_DOUBLE = 8
export const AS_FLOAT = 9
export const AS_TIME_COUNT = 10

/** In place of the level at which a node is null: it may not be, or that is for its options to say. */
export const NEVER_NULL = -1
export const NULL_BY_OPTION = -2

/** What an object does with a key that is none of its members'. */
export const REFUSE_OTHERS = 0
export const IGNORE_OTHERS = 1
export const KEEP_OTHERS = 2

/** The most bytes that a link remembers. One of a greater length matches nothing. */
export const LINK_BYTES = 32
