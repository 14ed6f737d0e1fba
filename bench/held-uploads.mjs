import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { pipeline } from 'node:stream/promises'
import { setTimeout } from 'node:timers/promises'
import { S3 } from '@aws-sdk/client-s3'

/**
 * Stands before an S3 endpoint, and answers multipart uploads itself after `delay`. Their bytes stay in memory until
 * `deliver`, so that the store's hashing and writing, which real S3 does elsewhere, takes no CPU from a timed run.
 */
export async function holdUploads(target, delay) {
  const partsByPath = new Map()

  async function hold(incoming, outgoing, { pathname, searchParams }) {
    const [body] = await Promise.all([incoming.toArray(), setTimeout(delay)])
    if (searchParams.has('uploads')) partsByPath.set(pathname, [])
    if (searchParams.has('partNumber')) partsByPath.get(pathname)[searchParams.get('partNumber') - 1] = body
    outgoing.writeHead(200, { etag: '"held"' }).end('<Result><UploadId>held</UploadId></Result>')
  }

  async function passOn(incoming, outgoing) {
    const onward = request(target, { method: incoming.method, path: incoming.url, headers: incoming.headers })
    const [answer] = await once(incoming.pipe(onward), 'response')
    await pipeline(answer, outgoing.writeHead(answer.statusCode, answer.headers))
  }

  const server = createServer((incoming, outgoing) => {
    const url = new URL(incoming.url, target)
    const serve = url.searchParams.has('uploads') || url.searchParams.has('uploadId') ? hold : passOn
    serve(incoming, outgoing, url).catch(() => outgoing.destroy())
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const s3 = new S3({ endpoint: target, forcePathStyle: true, requestChecksumCalculation: 'WHEN_REQUIRED' })
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    async deliver() {
      for (const [path, parts] of partsByPath) {
        const [, Bucket, ...key] = path.split('/').map(decodeURIComponent)
        await s3.putObject({ Bucket, Key: key.join('/'), Body: Buffer.concat(parts.flat()) })
      }
      partsByPath.clear()
    },
    stop() {
      server.close().closeAllConnections()
      s3.destroy()
    },
  }
}
