import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

/** Puts the jars that a pom.xml names, and those that they need, in a folder. */
export async function fetchJars(pom: string, folder: string): Promise<void> {
  const copy = ['dependency:copy-dependencies', `-DoutputDirectory=${folder}`]
  await promisify(execFile)('mvn', ['--batch-mode', '--quiet', '--file', pom, ...copy])
}
