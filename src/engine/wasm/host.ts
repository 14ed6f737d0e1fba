// What TypeScript gives the engine.

export declare const decodedBytes: i32
export declare const valueDepth: i32
export declare const maxHeaders: i32

/** Unknown to producers, so that they cannot choose values whose hashes collide. It never shows in the output. */
export declare function randomWord(): u32

/** Has one of a program's converters add the value at `at` to a column. Returns how many bytes it read, or a defect. */
export declare function convert(program: usize, converter: u32, column: usize, at: usize, end: usize): i32
