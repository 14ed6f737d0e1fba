import { skip } from './avro-skip'
import { readBlock, readIndex, readSpan } from './avro-wire'
import * as code from './codes'
import { Column } from './column'
import { addDecimal, addDecimalText, addUuid, readDigits, Wide } from './conversions'
import { convert } from './host'
import { lastAreDistinct } from './strings'
import { addDebeziumTime, addIsoTime, addTimeCount } from './times'
import { asciiLength, isUtf8 } from './utf8'
import { isShort, readInt, reading, readLong } from './wire'

/**
 * Each step names the one that follows it, so a program has no order of its own, and no jumps. Places in it count from
 * its start, and columns from the first. Steps that need more than these words have a class below.
 */
@unmanaged
class Step {
  op: i32
  next: usize
  column: usize
}

/** `STRING` has its own length. `SPAN` has any `size`. */
@unmanaged
class SpanStep extends Step {
  /** If the bytes are not UTF-8; 0 if they need not be. */
  defect: i32
  size: i32
}

/** Copies a little-endian value of 4 or 8 bytes. */
@unmanaged
class BitsStep extends Step {
  size: usize
}

/**
 * `ENUM` is followed by each symbol's place and length, or -1. `UNION` is followed by the step for each branch. In a row of
 * fields whose nulls need no work, its `next` is a count of up to eight, followed by the step to take after each number of nulls.
 */
@unmanaged
class ChoiceStep extends Step {
  count: u32
}

/** `CONVERT` leaves the value to TypeScript. `INTEGER` and `DECIMAL` do so unless it is of the usual kind, and fits. */
@unmanaged
class ConvertStep extends Step {
  converter: u32
}

/** Adds the integer times `factor`, if it is at most `range` above `least`. */
@unmanaged
class IntegerStep extends ConvertStep {
  least: i64
  range: u64
  factor: i64
}

@unmanaged
class NanoTimeStep extends Step {
  endsAreInfinite: u32
}

/** A decimal column's step is followed by the limit of its digits. */
@unmanaged
class DecimalStep extends ConvertStep {
  size: i32
  /** For a text column; or `VARIABLE_SCALE`. */
  scale: i32
}

/** The columns from `column` up to `to` are null, or empty. */
@unmanaged
class AbsentStep extends Step {
  to: usize
  def: u32
}

/** An array or a map, whose `column` has the keys. Its item leads to a `NEXT_ITEM`, whose `next` is this step. */
@unmanaged
class BlocksStep extends Step {
  item: usize
  empty: usize
  rep: u32
  weight: u32
  leastBytes: u32
  isMap: u32
  // Types that have columns are not recursive, so a step can keep its own state.
  start: usize
  items: usize
  left: usize
  outerRep: u32
}

/** Has the next steps read these bytes in place of the event's, until a `RESUME` whose `column` is this step. */
@unmanaged
class DefaultStep extends Step {
  bytes: usize
  length: usize
  position: usize
  end: usize
}

/** Reads one Avro value into a row. Returns the position after it, or 0. */
export function readAvro(program: usize, columns: usize, row: usize, start: usize, limit: usize): usize {
  let p = start
  let end = limit
  let rep: u8 = 0
  let step = changetype<Step>(program + load<u32>(program))
  while (true) {
    const column = changetype<Column>(columns + step.column)
    let next: usize = 0
    // A case that adds a value leaves the position after it in `next`, or 0. The others go on by themselves.
    switch (step.op) {
      case code.STRING: {
        // Most have a length of one byte, and are ASCII. One branch tells.
        const first = u32(load<u8>(p))
        const length = first >> 1
        const spare = (i32(end - p) - length - 1) | -(first & 0x81) | (inline.always(asciiLength(p + 1)) - length)
        if (spare < 0) {
          next = addSpan(changetype<SpanStep>(step), column, p, end)
          break
        }
        column.note(p + 1, length)
        column.addLevels(row, rep, column.def)
        p += 1 + length
        step = changetype<Step>(program + step.next)
        continue
      }
      case code.SPAN:
        next = addSpan(changetype<SpanStep>(step), column, p, end)
        break
      case code.INTEGER: {
        const integer = changetype<IntegerStep>(step)
        next = inline.always(readLong(p, end))
        if (!next) break
        const value = reading.number
        if (u64(value - integer.least) <= integer.range) column.add(value * integer.factor)
        else next = addConverted(program, integer, column, p, end)
        break
      }
      case code.BITS: {
        const size = changetype<BitsStep>(step).size
        if (end - p < size) return fail(code.TRUNCATED, program, step, p)
        column.add(size === 8 ? load<u64>(p) : u64(load<u32>(p)))
        next = p + size
        break
      }
      case code.FLOAT_AS_DOUBLE:
        if (end - p < 4) return fail(code.TRUNCATED, program, step, p)
        column.add(reinterpret<u64>(f64(load<f32>(p))))
        next = p + 4
        break
      case code.BOOLEAN:
        if (p >= end || load<u8>(p) > 1) return fail(p >= end ? code.TRUNCATED : code.BAD_BOOLEAN, program, step, p)
        column.add(load<u8>(p))
        next = p + 1
        break
      case code.ENUM: {
        next = inline.always(choose(changetype<ChoiceStep>(step), p, end))
        if (!next) break
        const symbol = changetype<usize>(step) + offsetof<ChoiceStep>() + (usize(reading.number) << 3)
        if (load<i32>(symbol, 4) < 0) return fail(code.UNKNOWN_SYMBOL, program, step, p)
        column.note(program + load<u32>(symbol), load<u32>(symbol, 4))
        break
      }
      case code.UUID:
        if (end - p < 16) return fail(code.TRUNCATED, program, step, p)
        addUuid(column, p)
        next = p + 16
        break
      case code.NANO_TIME:
        next = readLong(p, end)
        if (!next) break
        if (changetype<NanoTimeStep>(step).endsAreInfinite) addDebeziumTime(column, reading.number, 9)
        else addTimeCount(column, reading.number, 9)
        break
      case code.ISO_TIME:
        next = addTimeText(column, p, end)
        break
      case code.DECIMAL:
      case code.CONVERT:
        next = addConverted(program, changetype<ConvertStep>(step), column, p, end)
        break
      case code.ABSENT: {
        const absent = changetype<AbsentStep>(step)
        for (let at = absent.column; at < absent.to; at += code.COLUMN_SIZE)
          changetype<Column>(columns + at).addLevels(row, rep, u8(absent.def))
        step = changetype<Step>(program + step.next)
        continue
      }
      case code.UNION:
        if (step.next && p < end && !load<u8>(p)) {
          const nulls = min(min(usize(ctz(load<u64>(p)) >> 3), end - p), load<u32>(program + step.next))
          p += nulls
          step = changetype<Step>(program + load<u32>(program + step.next + (nulls << 2)))
          continue
        }
        next = inline.always(choose(changetype<ChoiceStep>(step), p, end))
        if (!next) break
        p = next
        step = changetype<Step>(program + branchOf(step, usize(reading.number)))
        continue
      case code.BLOCKS:
      case code.NEXT_ITEM: {
        const isFirst = step.op === code.BLOCKS
        const blocks = changetype<BlocksStep>(isFirst ? changetype<usize>(step) : program + step.next)
        if (isFirst) {
          blocks.start = p
          blocks.items = blocks.left = 0
          blocks.outerRep = rep
        } else {
          blocks.left--
          rep = u8(blocks.rep)
        }
        if (!blocks.left) {
          const weight = blocks.weight
          const leastBytes = blocks.leastBytes
          next = inline.always(readBlock(p, end, weight, leastBytes))
          if (!next) return fail(reading.defect, program, blocks, p)
          p = next
          blocks.left = usize(reading.number)
          blocks.items += blocks.left
        }
        if (blocks.left) {
          step = changetype<Step>(program + blocks.item)
          continue
        }
        if (blocks.isMap && !lastAreDistinct(changetype<Column>(columns + blocks.column), blocks.items))
          return fail(code.DUPLICATE_KEY, program, blocks, blocks.start)
        rep = u8(blocks.outerRep)
        step = changetype<Step>(program + (blocks.items ? blocks.next : blocks.empty))
        continue
      }
      case code.DEFAULT: {
        const fallback = changetype<DefaultStep>(step)
        fallback.position = p
        fallback.end = end
        p = program + fallback.bytes
        end = p + fallback.length
        step = changetype<Step>(program + step.next)
        continue
      }
      case code.RESUME:
        p = changetype<DefaultStep>(program + step.column).position
        end = changetype<DefaultStep>(program + step.column).end
        step = changetype<Step>(program + step.next)
        continue
      case code.SKIP:
        // Its `column` is the list to skip by.
        next = skip(program, step.column, p, end, 0, true)
        if (!next) break
        p = next
        step = changetype<Step>(program + step.next)
        continue
      case code.END:
        return p
      default:
        return fail(code.MISMATCH, program, step, p)
    }
    if (!next) return fail(reading.defect, program, step, p)
    column.addLevels(row, rep, column.def)
    p = next
    step = changetype<Step>(program + step.next)
  }
}

function fail(defect: i32, program: usize, step: Step, position: usize): usize {
  reading.step = changetype<usize>(step) - program
  reading.position = position
  return reading.fail(defect)
}

function choose(step: ChoiceStep, p: usize, end: usize): usize {
  const index = u32(load<u8>(p) >> 1)
  if (!isShort(p, end) || index >= step.count) return readIndex(p, end, step.count)
  reading.number = index
  return p + 1
}

function branchOf(step: Step, index: usize): usize {
  return load<u32>(changetype<usize>(step) + (index << 2), offsetof<ChoiceStep>())
}

function addSpan(step: SpanStep, column: Column, p: usize, end: usize): usize {
  const start = readSpan(p, end, step.size)
  if (!start) return 0
  const length = usize(reading.number)
  if (step.defect && !isUtf8(start, length)) return reading.fail(step.defect)
  column.note(start, length)
  return start + length
}

function addTimeText(column: Column, p: usize, end: usize): usize {
  const start = readSpan(p, end, code.SIZED)
  if (!start) return 0
  const length = usize(reading.number)
  return addIsoTime(column, start, length, false) ? start + length : reading.fail(code.NOT_A_TIME)
}

function addConverted(program: usize, step: ConvertStep, column: Column, p: usize, end: usize): usize {
  const next = step.op === code.DECIMAL ? addUsualDecimal(changetype<DecimalStep>(step), column, p, end) : 0
  if (next) return next
  const length = convert(program, step.converter, changetype<usize>(column), p, end)
  return length < 0 ? reading.fail(length) : p + length
}

function addUsualDecimal(step: DecimalStep, column: Column, p: usize, end: usize): usize {
  const isVariable = step.scale === code.VARIABLE_SCALE
  let start = isVariable ? readInt(p, end) : p
  const scale = isVariable ? i32(reading.number) : step.scale
  if (start) start = readSpan(start, end, step.size)
  const length = usize(reading.number)
  if (!start || !readDigits(start, length)) return 0
  const limit = changetype<Wide>(changetype<usize>(step) + offsetof<DecimalStep>())
  return (column.width ? addDecimal(column, limit) : addDecimalText(column, scale)) ? start + length : 0
}
