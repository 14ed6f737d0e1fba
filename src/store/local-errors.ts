import { constants } from 'node:os'
import { messageOf, SluiceError, StoreError } from '../core/errors.ts'
import { StoreFullError } from './store.ts'

const hasCode = (error: unknown, ...codes: string[]) => codes.includes((error as NodeJS.ErrnoException).code ?? '')

/** Node 20 has no name for EDQUOT, a quota that is used up. */
export const isFull = (error: unknown) =>
  hasCode(error, 'ENOSPC', 'EDQUOT') || (error as NodeJS.ErrnoException).errno === -constants.errno.EDQUOT

/** What file systems and their drivers answer to a `link` that they cannot make. */
export const lacksLinks = (error: unknown) => hasCode(error, 'EPERM', 'ENOTSUP', 'ENOSYS', 'EMLINK', 'EXDEV')

/** A rejection handler that makes a system's error the store's. */
export function cannot(verb: string, file: string) {
  return (cause: unknown): never => {
    if (cause instanceof SluiceError) throw cause
    const reason = `cannot ${verb} ${file}: ${messageOf(cause)}`
    throw isFull(cause) ? new StoreFullError(reason, { cause }) : new StoreError(reason, { cause })
  }
}

export function nullIfMissing(error: NodeJS.ErrnoException): null {
  if (error.code === 'ENOENT') return null
  throw error
}

export function ignore() {}
