import { spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { dirname, join, posix, resolve } from 'node:path'
import { expect, it } from 'vitest'
import { folderWith } from '../support/folder-with.ts'
import { compilePlugins, run } from './helpers.ts'

const read = (file) => readFileSync(file, 'utf8')
const manifest = JSON.parse(read('package.json'))
const lock = JSON.parse(read('package-lock.json'))
const matches = (file, pattern) => [...read(file).matchAll(pattern)].map((match) => match[1])

/** Packs a copy with no scripts: npm 10 would build in spite of --ignore-scripts, while other tests run from dist. */
async function listPackage(): Promise<string[]> {
  const cwd = folderWith({ 'package.json': JSON.stringify({ ...manifest, scripts: {} }) })
  for (const path of new Set(manifest.files.map((each) => each.split('/')[0])))
    cpSync(path, join(cwd, path), { recursive: true })
  const [{ files }] = JSON.parse(await run('npm', ['pack', '--dry-run', '--json'], { cwd }))
  return files.map(({ path }) => path)
}

let listing: Promise<string[]>
const packed = () => {
  listing ??= listPackage()
  return listing
}
const isCompiled = (file) => /^dist\/(?!bundle\/assets\/).*\.(js|d\.ts)$/.test(file)
const packedModules = async () => (await packed()).filter((file) => isCompiled(file) && file.endsWith('.js'))

it('holds the modules that its entry points can load, and no others', async () => {
  const reached = new Set([manifest.bin.sluice, posix.normalize(manifest.exports['.'].default)])
  for (const file of reached)
    for (const path of matches(file, /(?:(?:from |import ?\(?)['"](?=\.)|new URL\(")([\w./-]+\.js)['"]/g))
      reached.add(posix.join(posix.dirname(file), path))
  const modules = await packedModules()
  expect(modules.filter((file) => !reached.has(file))).toEqual([])
  expect([...reached].filter((file) => !modules.includes(file))).toEqual([])
})

it('holds besides them only their types, the files that they read, and examples', async () => {
  expect((await packed()).filter((file) => !isCompiled(file)).sort()).toEqual([
    'CHANGELOG.md',
    'config.example.json',
    'dist/bundle/assemblyscript.NOTICE',
    'dist/bundle/assets/console.css',
    'dist/bundle/assets/console.js',
    'dist/bundle/assets/icon.svg',
    'dist/bundle/assets/morph.js',
    'dist/bundle/zod.LICENSE',
    'dist/engine.wasm',
    'examples/breaker.mjs',
    'examples/forward-to-kafka.mjs',
    'examples/iceberg.json',
    'examples/trim-line-break.mjs',
    'package.json',
    'schemas/config.schema.json',
    'schemas/letter.schema.json',
    'schemas/order.avsc',
  ])
})

it('depends on exactly the packages that it imports', async () => {
  const used = (await packed())
    .filter(isCompiled)
    .flatMap((file) =>
      matches(
        file,
        /(?:\bfrom |\bimport\(|\brequire\(|require\(\)\)\(|import\.meta\.url\)\()['"]((?:@[\w-]+\/)?\w[\w:.-]*)[\w./-]*['"]/g,
      ),
    )
    .filter((name) => !isBuiltin(name))
  expect([...new Set(used)].sort()).toEqual(
    Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }).sort(),
  )
})

it('has a current lockfile that names no host and nothing that runs at install', () => {
  const { dependencies, devDependencies, engines, bin } = manifest
  expect(lock.packages['']).toEqual(expect.objectContaining({ dependencies, devDependencies, engines, bin }))
  const named = (wanted) => Object.keys(lock.packages).filter((name) => wanted(lock.packages[name]))
  expect(named(({ resolved }) => resolved)).toEqual([])
  expect(named(({ hasInstallScript, dev }) => hasInstallScript && !dev)).toEqual([])
})

/** A folder in which the package is installed, with only its dependencies. */
async function installed(): Promise<string> {
  const folder = folderWith()
  for (const file of await packed()) cpSync(file, join(folder, 'node_modules', manifest.name, file))
  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(folder, 'node_modules', name)
    mkdirSync(dirname(link), { recursive: true })
    symlinkSync(resolve('node_modules', name), link)
  }
  return folder
}

it('has types against which plugins compile, given only its dependencies', async () => {
  expect(await compilePlugins(await installed())).toBe('')
})

it("says how to install a cloud's SDK, once a store needs it", async () => {
  const cwd = await installed()
  const env = { GOOGLE_APPLICATION_CREDENTIALS: join(cwd, 'key.json') }
  for (const [url, command] of [
    ['abfss://lake@acme.dfs.core.windows.net', 'npm install @azure/storage-blob@12 @azure/identity@4'],
    ['gs://lake', 'npm install google-auth-library@10'],
  ]) {
    const config = { store: { url, endpoint: 'http://127.0.0.1:1' }, datasets: [{ name: 'a' }] }
    writeFileSync(join(cwd, 'sluice.json'), JSON.stringify(config))
    const main = join('node_modules', manifest.name, manifest.bin.sluice)
    const { status, stderr } = spawnSync(process.execPath, [main, 'check'], { cwd, env, encoding: 'utf8' })
    expect([status, stderr]).toEqual([2, expect.stringContaining(command)])
  }
})
