import * as code from './codes'
import { Columns } from './columns'
import { convert } from './host'
import { lastEquals, lastLength, lastStart } from './rules'
import { reading } from './wire'

/** `yes` and `no` are the place of the next question; or 0 if the row may land; or minus the number of a refusal. */
@unmanaged
class Question {
  op: i32
  yes: i32
  no: i32
  column: usize
  /** The level at which a field is present, the length of `bytes`, or the number of a test. */
  length: usize
  bytes: usize
}

/** Asks its way through a row that has been read. The list's first word is the place of the first question. */
export function meetsDemands(questions: usize, columns: Columns, isTombstone: bool): bool {
  let next = load<i32>(questions)
  while (next > 0) {
    const question = changetype<Question>(questions + next)
    const column = columns.at(question.column)
    let isSo = isTombstone
    if (question.op === code.EQUALS)
      isSo = lastEquals(column, columns.rows, questions + question.bytes, question.length)
    else if (question.op === code.IS_NULL)
      isSo = usize(load<u8>(column.rep ? column.defs.end - 1 : column.defs.start + columns.rows)) < question.length
    else if (question.op === code.PASSES) {
      const start = lastStart(column)
      isSo = convert(questions, u32(question.length), 0, start, start + lastLength(column)) > 0
    }
    next = isSo ? question.yes : question.no
  }
  if (!next) return true
  reading.defect = code.UNMET_DEMAND
  reading.step = -next
  return false
}
