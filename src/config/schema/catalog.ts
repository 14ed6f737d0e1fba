import { z } from 'zod'
import { bearerToken, isPlainHttp, oauth, tlsFiles } from './security.ts'
import { count, endpoint, refuser, section, storeUrl, text, unpadded } from './values.ts'

const LEVEL = String.raw`[\p{L}\p{M}\p{N}_-]+`

const sigv4 = section({
  service: text.describe('"glue" or "s3tables"; behind API Gateway, "execute-api".'),
  region: text.describe("The catalog's region."),
})

export const catalog = (baseDir: string) =>
  section({
    url: endpoint.describe("The catalog's address, up to /v1."),
    namespace: z
      .string()
      .regex(
        new RegExp(`^${LEVEL}(\\.${LEVEL})*$`, 'u'),
        'must be letters, digits, "_" and "-", with "." between levels',
      )
      .describe('Where the tables go. It is created if need be.'),
    warehouse: unpadded
      .optional()
      .describe('For a catalog that serves several: the name, id or ARN of the one to use.'),
    location: storeUrl(baseDir)
      .optional()
      .describe('A path or URL below which new tables go, by their whole names. Default: where the catalog says.'),
    token: bearerToken.optional().describe('A bearer token.'),
    oauth: oauth(baseDir).optional().describe('Bearer tokens that are renewed, in place of token.'),
    sigv4: sigv4.optional().describe("Signs requests with AWS's usual credentials, in place of token."),
    headers: z
      .record(
        z.string().regex(/^[\w-]+$/, "must be a header's name"),
        z.string().regex(/^[ -~]+$/, 'must be printable ASCII'),
      )
      .optional()
      .describe('Name to value, sent with every request.'),
    ssl: tlsFiles(baseDir).optional().describe('For an https:// URL: a private CA, or a client certificate.'),
    vendedCredentials: z
      .boolean()
      .default(true)
      .describe("Whether to ask for each table's credentials. If the catalog gives none, Sluice uses its own."),
    maxSnapshots: count
      .min(10)
      .default(1000)
      .describe('Commits expire the oldest snapshots of a table beyond this number.'),
  }).superRefine(({ url, token, oauth, sigv4, ssl }, context) => {
    const refuse = refuser(context)
    if (oauth && token) refuse('oauth', 'cannot be used together with token')
    if (sigv4 && (oauth ?? token)) refuse('sigv4', 'cannot be used together with token or oauth')
    if (ssl && isPlainHttp(url)) refuse('ssl', 'needs an https:// url')
  })
