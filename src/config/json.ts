import { getNodeValue, type Node, parseTree, printParseErrorCode, visit } from 'jsonc-parser'
import { ConfigError } from '../core/errors.ts'
import { keyName } from './problems.ts'

const DEEPEST = 64
const LENIENT = { allowTrailingComma: true }

/** Takes comments and trailing commas. It gives line and column, refuses a repeated key and never quotes the text. */
export function parseJson(text: string): unknown {
  const open: Set<string>[] = []
  const problems: string[] = []
  const note = (line: number, column: number, problem: string) =>
    problems.push(`line ${line + 1}, column ${column + 1}: ${problem}`)
  const refusal = () => new ConfigError(problems.join('\n  '))
  const enter = (_offset: number, _length: number, line: number, column: number) => {
    if (open.push(new Set()) <= DEEPEST) return
    note(line, column, `nested more than ${DEEPEST} deep`)
    throw refusal()
  }
  visit(
    text,
    {
      onObjectBegin: enter,
      onArrayBegin: enter,
      onObjectEnd: () => open.pop(),
      onArrayEnd: () => open.pop(),
      onObjectProperty(key, _offset, _length, line, column, path) {
        const seen = open[open.length - 1]
        if (seen.has(key)) note(line, column, `${keyName([...path(), key])} is given twice`)
        seen.add(key)
      },
      onError(code, offset, _length, line, column) {
        note(line, column, `not valid JSON (${syntaxProblem(printParseErrorCode(code), text, offset)})`)
        // What follows a syntax error is only its echo.
        throw refusal()
      },
    },
    LENIENT,
  )
  if (problems.length > 0) throw refusal()
  return getNodeValue(parseTree(text, [], LENIENT) as Node)
}

function syntaxProblem(name: string, text: string, offset: number): string {
  if (text.trim() === '') return 'the file is empty'
  if (text.startsWith('${', offset)) return 'put the variable in quotes, also where it stands for a number'
  return name.replace(/\B[A-Z]/g, ' $&').toLowerCase()
}
