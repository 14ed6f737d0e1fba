import { expect, it } from 'vitest'
import { COMMANDS, commandReference, leavesOf, nameOf } from '../../scripts/command-reference.mjs'
import { createProgram } from '../../src/cli/program.ts'
import * as entry from '../../src/index.ts'
import { folderWith } from '../support/folder-with.ts'
import { argsOf, COMMAND_LINES, parse, RUNNABLE_LINES } from './command-lines.ts'
import { BLOCKS, SPANS, textOf } from './pages.ts'
import { manualProject, sluice } from './project.ts'

const PROTO = { 'shop/order.proto': 'syntax = "proto3"; message Order { string id = 1; }' }
/** What the dataset needs for a command to have work. */
const KEYS_FOR = {
  merge: { current: { name: 'latest', changes: 'upsert', keyless: 'skip' } },
  expire: { expireAfter: '90d' },
}

it('has a current reference; "npm run command-reference" writes it', () => {
  const page = textOf('docs/commands.md')
  expect(page).toBe(commandReference(page, createProgram()))
  expect(page).toContain('| `--through <time>` |')
})

it("lists a group's common options once, and marks code once", () => {
  const page = commandReference('', createProgram())
  expect(page.split('| `--contains <text>` |')).toHaveLength(2)
  expect(page).toContain('Every `dlq` command but `accept-loss` takes:')
  expect(page).not.toContain('``')
})

it('names an exported function for each command that works on a config', () => {
  expect(Object.keys(COMMANDS)).toEqual(leavesOf(createProgram()).map(nameOf))
  expect(Object.keys(COMMANDS).filter((name) => !(COMMANDS[name].call in entry))).toEqual(['demo', 'init'])
})

it('shows only command lines that the program accepts', () => {
  expect(COMMAND_LINES.length).toBeGreaterThan(50)
  const refused = COMMAND_LINES.filter(({ error }) => error)
  expect(refused.map(({ page, line, error }) => `${page}: ${line}: ${error.message}`)).toEqual([])
})

it.each(['sluice offsets reset', 'sluice status --lag', 'sluice dlq list --cause TYPO', 'sluice audit orders'])(
  'would notice "%s"',
  (line) => expect(parse(line).error).toBeDefined(),
)

it('shows only npm scripts that exist', () => {
  const { scripts } = JSON.parse(textOf('package.json'))
  const named = [...BLOCKS, ...SPANS].flatMap(({ code }) => code.match(/(?<=npm run )[\w:-]*\w\b(?!:)/g) ?? [])
  expect(named).toContain('demo')
  expect(named.filter((name) => !(name in scripts))).toEqual([])
})

it.each([...new Set(RUNNABLE_LINES.map(({ page }) => page))])(
  'runs the commands of %s',
  { timeout: 180_000 },
  async (page) => {
    const project = await manualProject()
    for (const { line } of RUNNABLE_LINES.filter((each) => each.page === page)) {
      // A recurring task goes by the time of its next run, which may pass meanwhile.
      const [task] = line.includes('cancel') ? (await entry.listTasks(project.config())).map(({ id }) => id) : []
      const args = argsOf(line).map((word, at, words) => (words[at - 1] === 'cancel' ? task : word))
      const { status, stderr } = await sluice(
        args,
        args[0] === 'init' ? folderWith(PROTO) : project.copy(KEYS_FOR[args[0]]),
      )
      expect.soft(status, `${line}\n${stderr}`).toBe(0)
    }
  },
)
