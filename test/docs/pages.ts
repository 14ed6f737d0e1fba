import { readdirSync, readFileSync } from 'node:fs'

const FENCE = /^```(\w*)\n(.*?)^```$/gms

export const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
]

export const textOf = (page: string) => readFileSync(page, 'utf8').replaceAll('\r\n', '\n')
export const proseOf = (page: string) => textOf(page).replace(FENCE, '')

export const BLOCKS = PAGES.flatMap((page) =>
  [...textOf(page).matchAll(FENCE)].map(([, language, code]) => ({ page, language, code })),
)

/** Code within a line of prose or a table. */
export const SPANS = PAGES.flatMap((page) =>
  [...proseOf(page).matchAll(/`([^`]+)`/g)].map(([, code]) => ({ page, code: code.replace(/\s+/g, ' ') })),
)
