import { randomUUID } from 'node:crypto'
import { startFaultyProxy } from '../sandbox/faulty-proxy.mjs'
import { startBucket } from './stores.mjs'
import { count } from './tools.mjs'
import { checkByAudit, compareVariant, variant, variantCommand } from './variants.mjs'

const options = variantCommand('bench:s3')
  .description("Lands one topic on local disk and on SeaweedFS, and compares Sluice's CPU time.")
  .option('--delay <ms>', 'have a proxy add this to each request', count)
  .parse()
  .opts()
const { delay } = options

await compareVariant(options, async (atEnd) => {
  const s3 = await startBucket('s3')
  atEnd(s3.stop)
  const proxy = delay && (await startFaultyProxy(s3.endpoint, () => ({ delay })))
  if (proxy) atEnd(proxy.stop)
  const { endpoint } = proxy ?? s3
  const settings = () => ({ store: { url: `${s3.url}/${randomUUID()}`, endpoint } })
  return { ...variant(delay ? `S3 + ${delay} ms` : 'S3', settings), check: checkByAudit }
})
