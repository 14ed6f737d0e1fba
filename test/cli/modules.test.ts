import { expect, it } from 'vitest'
import { sluice } from '../docs/project.ts'
import { folderWith } from '../support/folder-with.ts'

// Through the real command, as the test runner has a module loader of its own.
function checkWith(file, code) {
  const config = { store: { url: 'lake' }, fairness: { multiplexer: `./${file}` }, datasets: [{ name: 'a' }] }
  return sluice(['check'], folderWith({ 'sluice.json': JSON.stringify(config), [file]: code }))
}

const BUILDER = '() => ({ next: () => 0 })'

it.each([
  ['CommonJS', 'p.cjs', `module.exports = ${BUILDER}`],
  [
    'TypeScript compiled to CommonJS',
    'p.js',
    `Object.defineProperty(exports, '__esModule', { value: true })\nexports.default = ${BUILDER}`,
  ],
  ['an ES module saved on Windows as .js', 'p.js', `\ufeff// mine\r\nexport default ${BUILDER}\r\n`],
])('loads a plugin in %s', async (_, file, code) => {
  expect(await checkWith(file, code)).toMatchObject({ status: 0 })
})

it.each([
  ['p.txt', '', 'ends in .mjs'],
  ['p.mjs', "import 'kafkajs'", "not from Sluice's"],
])('says what to do about %s holding "%s"', async (file, code, remedy) => {
  expect(await checkWith(file, code)).toMatchObject({ status: 2, stderr: expect.stringContaining(remedy) })
})
