import { existsSync } from 'node:fs'
import { posix } from 'node:path'
import { expect, it } from 'vitest'
import { PAGES, proseOf } from './pages.ts'

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  )

const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\(([^)\s]+)\)/g)].map(([, link]) => link).filter((link) => !/^https?:/.test(link))

const fileOf = (page, link) => (link.startsWith('#') ? page : posix.join(posix.dirname(page), link.split('#')[0]))

function resolves(page, link) {
  const [file, anchor] = [fileOf(page, link), link.split('#')[1]]
  return existsSync(file) && (anchor === undefined || anchorsOf(file).includes(anchor))
}

it.each(PAGES)('has only links that resolve in %s', (page) => {
  expect(linksOf(page).filter((link) => !resolves(page, link))).toEqual([])
})

it.each(['nowhere.md', 'capacity.md#nowhere', '#nowhere'])('would notice a link to %s', (link) => {
  expect(resolves('docs/types.md', link)).toBe(false)
})

it('lists every page in the README', () => {
  const listed = ['README.md', ...linksOf('README.md').map((link) => fileOf('README.md', link))]
  expect(PAGES.filter((page) => !listed.includes(page))).toEqual([])
})
