import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { block, header } from '../sources/files/helpers.ts'
import { folderWith } from '../support/folder-with.ts'
import { createLake, framed } from '../support/lake.ts'

export const ORDER = { type: 'record', name: 'Order', fields: [{ name: 'id', type: 'string' }] }
const body = (id) => Buffer.concat([Buffer.from([2 * id.length]), Buffer.from(id)])

export const node = (args, cwd) =>
  new Promise((done) => {
    execFile(process.execPath, args, { cwd }, (error, stdout, stderr) =>
      done({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    )
  })
export const sluice = (args, cwd) => node([resolve('dist/cli/main.js'), ...args], cwd)

/**
 * The project that the manual talks about. The table `orders` has one letter, orders/1/833, whose schema 7 was lost and
 * is now in `schemaOverrides`. `copy` gives a command a folder of its own, and may give its dataset further keys.
 */
export async function manualProject() {
  const lake = await createLake({ dataset: { name: 'orders', topics: ['orders'] } })
  const partitions = lake.source.createTopic('orders', 2)
  const order = lake.writer(ORDER, 'orders-value')
  const timestamp = Date.now() - 60_000
  partitions[0].append([{ value: order({ id: 'a' }), timestamp }])
  partitions[1].append([
    ...Array(833).fill({ value: order({ id: 'b' }), timestamp }),
    { key: Buffer.from('customer-1234'), value: framed(7, body('c')), timestamp },
  ])
  await lake.catchUp()
  lake.json.datasets[0].schemaOverrides = { 7: 'right.avsc' }
  lake.file('right.avsc', ORDER)
  for (const name of ['sluice.json', 'config.example.json']) lake.file(name, lake.json)
  mkdirSync(join(lake.folder, 'exports'))
  lake.file('exports/march.avro', Buffer.concat([header({ schema: ORDER }), block([body('d'), body('e')])]))
  return Object.assign(lake, {
    copy(keys = {}) {
      const folder = folderWith()
      cpSync(lake.folder, folder, { recursive: true })
      cpSync('examples', join(folder, 'examples'), { recursive: true })
      const datasets = [{ ...lake.json.datasets[0], ...keys }]
      writeFileSync(join(folder, 'sluice.json'), JSON.stringify({ ...lake.json, datasets }))
      return folder
    },
  })
}

/** Lets the modules in a folder import this package. */
export function installIn(folder) {
  mkdirSync(join(folder, 'node_modules'))
  symlinkSync(resolve(), join(folder, 'node_modules/kafka-sluice'))
  return folder
}
