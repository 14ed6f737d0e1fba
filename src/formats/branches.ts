import { NonRecoverableEventError } from '../core/errors.ts'
import type { Frame } from './format.ts'
import { branchIndex } from './formats.ts'
import { type FramingStop, located, type WriterSchema } from './writer-schema.ts'

/** A route's answer for a union whose records each have their own destination. */
export const BY_BRANCH = { reason: 'by-branch' } as const
export type ByBranch = typeof BY_BRANCH

/** The record that a value of a union holds. Moves the frame on to that record's bytes. */
export function enterBranch({ branches, id }: WriterSchema, frame: Frame): WriterSchema | FramingStop {
  const byte = frame.origin < 0 ? undefined : frame.start - frame.origin
  const branch = branches[branchIndex(frame)]
  if (branch) return branch
  const message = `the value does not start with the index of one of its union's ${branches.length} records`
  return located(
    new NonRecoverableEventError('MALFORMED_BODY', message, { kind: 'invalid-encoding', schemaId: id, byte }),
  )
}
