import type { Store } from '../../store/store.ts'
import { type Footer, footerLength, readFooter } from './footer.ts'

const TAIL = 1 << 16

/** A file of which only the footer has been fetched. */
export interface OpenedFile {
  footer: Footer
  slice(start: number, end: number): Promise<Buffer>
}

/** A `SluiceError` is the store's, and says nothing about the file. Any other means that it is missing or damaged. */
export async function openStoredFile(store: Store, path: string, size: number): Promise<OpenedFile> {
  const fetch = async (start: number, end: number) => {
    const bytes = await store.getRange(path, start, end)
    if (bytes?.length !== end - start) throw new Error(bytes ? 'it is shorter than the log says' : 'it is missing')
    return bytes
  }
  const tailStart = Math.max(size - TAIL, 0)
  const tail = await fetch(tailStart, size)
  const slice = async (start: number, end: number) =>
    start >= tailStart ? tail.subarray(start - tailStart, end - tailStart) : fetch(start, end)
  return { footer: readFooter(await slice(size - footerLength(tail, size), size), size), slice }
}
