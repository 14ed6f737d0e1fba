import { startLocalCatalog } from '../sandbox/local-catalog.mjs'
import { inProject } from './tools.mjs'

let started

/**
 * A new namespace whose tables lie in a folder, as the config's `catalog` names it. The catalog starts on first use. Its CPU
 * time is counted for no peer.
 */
export async function namespaceAt(folder, name) {
  started ??= startLocalCatalog({ cacheDir: inProject('.cache'), jvm: ['-XX:+UseSerialGC'] })
  const { url } = await started
  const namespace = name.replace(/\W/g, '_')
  const body = JSON.stringify({ namespace: [namespace], properties: { location: `file://${folder}` } })
  const reply = await fetch(`${url}/v1/namespaces`, { method: 'POST', body })
  if (!reply.ok) throw new Error(`The catalog made no namespace: ${await reply.text()}`)
  return { url, namespace }
}

export const stopCatalog = async () => (await started)?.stop()
