import { z } from 'zod'
import { jsonOf } from '../../core/json.ts'
import type { Reply, Send } from './client.ts'

export const objectResource = z.object({
  name: z.string(),
  // An emulator leaves out a size of 0.
  size: z.coerce.number().default(0),
  updated: z.string().transform(Date.parse),
  metadata: z.record(z.string(), z.string()).nullish(),
})

/** A reply that is not what it should be counts as one that broke off. */
export function resourceIn<Resource>({ body }: Reply, shape: z.ZodType<Resource>): Resource {
  const { data } = shape.safeParse(jsonOf(body))
  if (!data) throw new Error('the reply is not that of GCS; check store.endpoint')
  return data
}

/** Null if there is no such object. */
export async function describeObject(send: Send, key: string) {
  const reply = await send({ key, accepts: [404] })
  return reply.status === 404 ? null : resourceIn(reply, objectResource)
}
