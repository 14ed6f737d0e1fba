// Opens a table in a process of its own, so that nothing is warm, and prints what that took.
import { systemClock } from '../../dist/core/clock.js'
import { LocalStore } from '../../dist/store/local.js'
import { Table } from '../../dist/table/table.js'

const [started, cpuBefore] = [performance.now(), process.cpuUsage()]
const table = await Table.open(new LocalStore(process.argv[2]), { clock: systemClock, log: console })
const seconds = (performance.now() - started) / 1000
const { user, system } = process.cpuUsage(cpuBefore)
const cpuSeconds = (user + system) / 1e6
const sum = (figure) => [...table.files.values()].reduce((total, file) => total + figure(file), 0)
const rows = sum(({ rows }) => rows)
console.log(
  JSON.stringify({
    seconds,
    cpuSeconds,
    version: table.version,
    files: table.files.size,
    rows,
    types: Object.fromEntries(table.schema.fields.map(({ name, type }) => [name, type])),
    bytes: sum(({ size }) => size),
  }),
)
