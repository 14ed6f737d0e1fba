import { execSync } from 'node:child_process'
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { build } from 'rolldown'

try {
  execSync('tsc', { stdio: 'inherit' })
} catch {
  process.exit(1) // The compiler has said why.
}

// Every command loads zod, which alone is a hundred modules, so it joins the bundle.
const packages = Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).dependencies).filter(
  (name) => name !== 'zod',
)

// Loading hundreds of modules takes half of a short command's time, so the package holds a bundle. The single modules
// stay for the benchmarks and scripts. Threads, child processes and assets are found beside the code that names them.
const { output } = await build({
  input: {
    index: 'dist/index.js',
    'cli/main': 'dist/cli/main.js',
    'bundle/thread': 'dist/daemon/workers/thread.js',
    'bundle/memory-daemon': 'dist/demo/memory-daemon.js',
  },
  output: { dir: 'dist', chunkFileNames: 'bundle/[name].js' },
  platform: 'node',
  external: packages.map((name) => new RegExp(`^${name}(/|$)`)),
  checks: { ineffectiveDynamicImport: false },
})
const copies = {
  'bundle/assets': 'src/console/assets',
  'bundle/zod.LICENSE': 'node_modules/zod/LICENSE',
}
for (const [to, from] of Object.entries(copies)) cpSync(from, `dist/${to}`, { recursive: true })
chmodSync('dist/cli/main.js', 0o755)

// What has lost its source must not be packed. Emptying dist instead would break a command that is running from it.
const made = new Set(['bundle', ...Object.keys(copies), ...output.map(({ fileName }) => fileName)])
for (const path of readdirSync('dist', { recursive: true })) {
  const file = path.replaceAll('\\', '/')
  const sources = [file.replace(/^bundle\/assets/, 'console/assets'), file.replace(/\.(js|d\.ts)$/, '.ts')]
  if (!made.has(file) && !sources.some((source) => existsSync(`src/${source}`)))
    rmSync(`dist/${file}`, { recursive: true, force: true })
}
