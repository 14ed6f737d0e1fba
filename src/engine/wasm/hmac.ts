import { areSame, hashOf, head } from './bytes'
import { HASH_BYTES } from './codes'
import { make } from './memory'

// HMAC-SHA-256 of many short strings. WebAssembly has no SHA instructions, so each lane of a vector hashes one string.

const LANES: usize = 4
const BLOCK: usize = 64
const STATE_BYTES: usize = 8 * 16

// biome-ignore format: a table
const ROUND_CONSTANTS = memory.data<u32>([
  0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
  0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
  0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
  0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
  0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
  0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
  0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
  0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
])
const FIRST_STATE = memory.data<u32>([
  0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
])

// Each word of these is a vector, with a lane for each string.
const SCHEDULE = memory.data(64 * 16, 16)
const STATE = memory.data(8 * 16, 16)
/** The states after the key's two pads. */
const INNER = memory.data(8 * 16, 16)
const OUTER = memory.data(8 * 16, 16)

/** The block that each lane takes next, and at the end its digest. */
const BLOCKS = memory.data(4 * 64, 16)

@unmanaged
class Job {
  start: usize
  length: usize
  /** Where its hash goes; 0 in a slot that is free. */
  text: usize
}

const JOBS = memory.data(4 * offsetof<Job>())
let jobs: usize = 0
/** The latest jobs by their strings' hashes, so that a string that repeats is hashed once. */
const RECENT_JOBS: usize = 256
const RECENT = memory.data(256 * offsetof<Job>())

function jobAt(list: usize, index: usize): Job {
  return changetype<Job>(list + index * offsetof<Job>())
}

/** @param key 64 bytes: the key, or its digest if it is longer, and zeros */
export function beginHashing(key: usize): void {
  for (let word: usize = 0; word < 16; word++) {
    const pads = i32x4(0x36363636, 0x5c5c5c5c, 0, 0)
    v128.store(SCHEDULE + (word << 4), v128.xor(i32x4.splat(bswap(load<u32>(key + (word << 2)))), pads))
  }
  for (let word: usize = 0; word < 8; word++)
    v128.store(STATE + (word << 4), v128.load32_splat(FIRST_STATE + (word << 2)))
  compress(i32x4.splat(-1))
  for (let at: usize = 0; at < STATE_BYTES; at += 16) {
    v128.store(INNER + at, v128.load32_splat(STATE + at))
    v128.store(OUTER + at, v128.load32_splat(STATE + at, 4))
  }
  memory.fill(RECENT, 0, RECENT_JOBS * offsetof<Job>())
}

/** Returns where the string's hash will be, in hex, after `endHashing`. */
export function hashLater(start: usize, length: usize): usize {
  const recent = jobAt(RECENT, usize(hashOf(start, length) >> 24))
  if (recent.text && recent.length === length && areSame(recent.start, start, length)) return recent.text
  const job = jobAt(JOBS, jobs++)
  recent.start = job.start = start
  recent.length = job.length = length
  recent.text = job.text = make(HASH_BYTES)
  if (jobs === LANES) endHashing()
  return recent.text
}

export function endHashing(): void {
  if (!jobs) return
  memory.copy(STATE, INNER, STATE_BYTES)
  for (let at: usize = 0; ; at += BLOCK) {
    const busy = i32x4(nextBlock(0, at), nextBlock(1, at), nextBlock(2, at), nextBlock(3, at))
    if (!v128.any_true(busy)) break
    for (let quarter: usize = 0; quarter < 4; quarter++)
      transpose(SCHEDULE + (quarter << 6), 16, BLOCKS + (quarter << 4), BLOCK)
    compress(busy)
  }

  memory.copy(SCHEDULE, STATE, STATE_BYTES)
  v128.store(SCHEDULE, i32x4.splat(0x80000000), 8 * 16)
  memory.fill(SCHEDULE + 9 * 16, 0, 6 * 16)
  v128.store(SCHEDULE, i32x4.splat((64 + 32) * 8), 15 * 16)
  memory.copy(STATE, OUTER, STATE_BYTES)
  compress(i32x4.splat(-1))

  transpose(BLOCKS, BLOCK, STATE, 16)
  transpose(BLOCKS + 16, BLOCK, STATE + 64, 16)
  for (let lane: usize = 0; lane < jobs; lane++) {
    storeHex(jobAt(JOBS, lane).text, v128.load(BLOCKS + lane * BLOCK))
    storeHex(jobAt(JOBS, lane).text + 32, v128.load(BLOCKS + lane * BLOCK, 16))
  }
  jobs = 0
}

/** Lays out the block of a lane's padded string that starts at `at`. Returns all ones, or 0 if there is none. */
function nextBlock(lane: usize, at: usize): i32 {
  const job = jobAt(JOBS, lane)
  const length = job.length
  // The padding is a byte, zeros, and eight bytes for the number of bits.
  if (lane >= jobs || at >= length + 9) return 0
  const block = BLOCKS + lane * BLOCK
  for (let part: usize = 0; part < BLOCK; part += 16) {
    const from = min(at + part, length)
    v128.store(block + part, head(job.start + from, min<usize>(length - from, 16)))
  }
  if (length - at < BLOCK) store<u8>(block + length - at, 0x80)
  if (at + BLOCK >= length + 9) store<u64>(block, bswap((u64(length) + BLOCK) << 3), 56)
  return -1
}

/** Turns four vectors of four words around, and the bytes of each word too, as SHA is big-endian. */
function transpose(to: usize, toStep: usize, from: usize, fromStep: usize): void {
  const a = v128.load(from)
  const b = v128.load(from + fromStep)
  const c = v128.load(from + 2 * fromStep)
  const d = v128.load(from + 3 * fromStep)
  const abLow = v128.shuffle<u32>(a, b, 0, 4, 1, 5)
  const abHigh = v128.shuffle<u32>(a, b, 2, 6, 3, 7)
  const cdLow = v128.shuffle<u32>(c, d, 0, 4, 1, 5)
  const cdHigh = v128.shuffle<u32>(c, d, 2, 6, 3, 7)
  const swap = i8x16(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)
  v128.store(to, i8x16.swizzle(v128.shuffle<u64>(abLow, cdLow, 0, 2), swap))
  v128.store(to + toStep, i8x16.swizzle(v128.shuffle<u64>(abLow, cdLow, 1, 3), swap))
  v128.store(to + 2 * toStep, i8x16.swizzle(v128.shuffle<u64>(abHigh, cdHigh, 0, 2), swap))
  v128.store(to + 3 * toStep, i8x16.swizzle(v128.shuffle<u64>(abHigh, cdHigh, 1, 3), swap))
}

function storeHex(to: usize, bytes: v128): void {
  const digits = i8x16(48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 97, 98, 99, 100, 101, 102)
  const high = i8x16.swizzle(digits, i8x16.shr_u(bytes, 4))
  const low = i8x16.swizzle(digits, v128.and(bytes, i8x16.splat(15)))
  v128.store(to, i8x16.shuffle(high, low, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23))
  v128.store(to, i8x16.shuffle(high, low, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), 16)
}

function rotate(word: v128, bits: i32): v128 {
  return v128.or(i32x4.shr_u(word, bits), i32x4.shl(word, 32 - bits))
}

/** Takes the block in the schedule's first 16 words into the state, in the lanes that are `busy`. */
function compress(busy: v128): void {
  for (let at = SCHEDULE; at < SCHEDULE + 48 * 16; at += 16) {
    const early = v128.load(at, 16)
    const late = v128.load(at, 14 * 16)
    const first = v128.xor(v128.xor(rotate(early, 7), rotate(early, 18)), i32x4.shr_u(early, 3))
    const second = v128.xor(v128.xor(rotate(late, 17), rotate(late, 19)), i32x4.shr_u(late, 10))
    v128.store(at, i32x4.add(i32x4.add(v128.load(at), v128.load(at, 9 * 16)), i32x4.add(first, second)), 16 * 16)
  }
  let a = v128.load(STATE)
  let b = v128.load(STATE, 16)
  let c = v128.load(STATE, 32)
  let d = v128.load(STATE, 48)
  let e = v128.load(STATE, 64)
  let f = v128.load(STATE, 80)
  let g = v128.load(STATE, 96)
  let h = v128.load(STATE, 112)
  for (let round: usize = 0; round < 64; round++) {
    const word = i32x4.add(v128.load(SCHEDULE + (round << 4)), v128.load32_splat(ROUND_CONSTANTS + (round << 2)))
    const choice = v128.xor(g, v128.and(e, v128.xor(f, g)))
    const majority = v128.xor(b, v128.and(v128.xor(a, b), v128.xor(b, c)))
    const ofE = v128.xor(v128.xor(rotate(e, 6), rotate(e, 11)), rotate(e, 25))
    const ofA = v128.xor(v128.xor(rotate(a, 2), rotate(a, 13)), rotate(a, 22))
    const sum = i32x4.add(i32x4.add(i32x4.add(h, word), choice), ofE)
    h = g
    g = f
    f = e
    e = i32x4.add(d, sum)
    d = c
    c = b
    b = a
    a = i32x4.add(sum, i32x4.add(ofA, majority))
  }
  addToState(0, a, busy)
  addToState(1, b, busy)
  addToState(2, c, busy)
  addToState(3, d, busy)
  addToState(4, e, busy)
  addToState(5, f, busy)
  addToState(6, g, busy)
  addToState(7, h, busy)
}

function addToState(word: usize, value: v128, busy: v128): void {
  v128.store(STATE + (word << 4), i32x4.add(v128.load(STATE + (word << 4)), v128.and(value, busy)))
}
