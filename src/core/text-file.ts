import { readFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { ConfigError, messageOf } from './errors.ts'

const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text (UTF-16, perhaps); save it as UTF-8',
}

const decode = (bytes: Uint8Array) => new TextDecoder('utf-8', { fatal: true }).decode(bytes)

function unreadable(error: unknown, file: string, key?: string): ConfigError {
  const reason = REASONS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error)
  return new ConfigError(`${key ? `${key}: ` : ''}cannot read ${file}: ${reason}`, { cause: error })
}

/**
 * Reads a file that a person wrote, without its byte order mark. `key` is the config key or option that names it.
 * @param read for a stream that has only a name
 */
export async function readTextFile(
  file: string,
  key?: string,
  read = (): Promise<Buffer> => readFile(file),
): Promise<string> {
  try {
    return decode(await read())
  } catch (error) {
    throw unreadable(error, file, key)
  }
}

export function readTextFileSync(file: string): string {
  try {
    return decode(readFileSync(file))
  } catch (error) {
    throw unreadable(error, file)
  }
}
