import { execSync } from 'node:child_process'
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { build } from 'rolldown'

/** Compiling the engine takes seconds, and every script builds first. */
function isEngineStale() {
  const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0
  const sources = readdirSync('src/engine/wasm').map((name) => `src/engine/wasm/${name}`)
  return [...sources, 'asconfig.json', 'package-lock.json'].some(
    (file) => changedAt(file) > changedAt('dist/engine.wasm'),
  )
}

try {
  execSync('tsc', { stdio: 'inherit' })
  if (isEngineStale()) execSync('asc', { stdio: 'inherit' })
} catch {
  process.exit(1) // The compiler has said why.
}

const manifestOf = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'))
// Every command loads zod, which alone is a hundred modules, so it joins the bundle.
const packages = Object.keys(manifestOf('.').dependencies).filter((name) => name !== 'zod')

const packageOf = (id) => packages.find((each) => id === each || id.startsWith(`${each}/`))

/** Keeps the packages out of the bundle. Those in CommonJS are required, as importing one has Node scan its source. */
const outside = {
  resolveId(id, _, { kind }) {
    const name = packageOf(id)
    if (!name) return null
    const isScanned = kind !== 'require-call' && manifestOf(`node_modules/${name}`).type !== 'module'
    return isScanned ? `\0${id}` : { id, external: true }
  },
  load: (id) => (id[0] === '\0' && packageOf(id.slice(1)) ? `module.exports = require('${id.slice(1)}')` : null),
}

// Loading hundreds of modules takes half of a short command's time, so the package holds a bundle. The single modules
// stay for the benchmarks and scripts. Threads, child processes and assets are found beside the code that names them.
const { output } = await build({
  input: {
    index: 'dist/index.js',
    'cli/main': 'dist/cli/main.js',
    'bundle/thread': 'dist/daemon/workers/thread.js',
    'bundle/memory-daemon': 'dist/cli/demo/memory-daemon.js',
  },
  output: { dir: 'dist', chunkFileNames: 'bundle/[name].js' },
  platform: 'node',
  // The optional packages stay in an import(), whose failure says what to install.
  external: Object.keys(manifestOf('.').peerDependencies),
  plugins: [outside],
  checks: { ineffectiveDynamicImport: false },
})
const copies = {
  'bundle/assets': 'src/console/assets',
  // The engine holds AssemblyScript's allocator.
  'bundle/assemblyscript.NOTICE': 'node_modules/assemblyscript/NOTICE',
  'bundle/zod.LICENSE': 'node_modules/zod/LICENSE',
}
for (const [to, from] of Object.entries(copies)) cpSync(from, `dist/${to}`, { recursive: true })
chmodSync('dist/cli/main.js', 0o755)

// What has lost its source must not be packed. Emptying dist instead would break a command that is running from it.
const made = new Set(['bundle', 'engine.wasm', ...Object.keys(copies), ...output.map(({ fileName }) => fileName)])
for (const path of readdirSync('dist', { recursive: true })) {
  const file = path.replaceAll('\\', '/')
  const sources = [file.replace(/^bundle\/assets/, 'console/assets'), file.replace(/\.(js|d\.ts)$/, '.ts')]
  if (!made.has(file) && !sources.some((source) => existsSync(`src/${source}`)))
    rmSync(`dist/${file}`, { recursive: true, force: true })
}
