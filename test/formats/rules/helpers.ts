import { createHmac } from 'node:crypto'
import { withDlq } from '../../operations/letters/helpers.ts'
import { createLake } from '../../support/lake.ts'
import { runPython } from '../../support/python.ts'

export const KEY = 'a key that no file may hold'

export const hashOf = (text: string | Uint8Array, key = KEY) => createHmac('sha256', key).update(text).digest('hex')

/** Its keys land, unless they are decoded or the rules say otherwise. */
export async function ruledLake(dataset, options = {}) {
  const isUnruled = dataset.fields && !dataset.fields['*'] && dataset.key !== 'avro'
  const fields = isUnruled ? { _key: 'keep', ...dataset.fields } : dataset.fields
  return withDlq(await createLake({ dataset: { hashKey: KEY, ...dataset, fields }, ...options }))
}

/** The store's files, letters aside, whose path, bytes or decoded Parquet hold one of the texts; and how many were read. */
export function search(lake, texts: string[]): Promise<{ found: string[]; read: Record<string, number> }> {
  return runPython(
    `import base64, collections, pathlib, pyarrow.parquet as pq
found, read = [], collections.Counter()
for path in pathlib.Path(input["folder"]).rglob("*"):
    if not path.is_file() or "/letters/topic" in str(path): continue
    content = str(path).encode() + path.read_bytes()
    if path.suffix == ".parquet": content += repr(pq.ParquetFile(path).read().to_pylist()).encode()
    read["checkpoint" if ".checkpoint." in path.name else path.suffix] += 1
    for text in input["texts"]:
        if text.encode() in content or base64.b64encode(text.encode()).rstrip(b"=") in content: found.append(f"{text} in {path}")
print(json.dumps({"found": found, "read": read}))`,
    { folder: lake.path(''), texts },
  )
}

/** The key of `fields` that a remedy asks for. */
export const ruleIn = ({ advice }) => JSON.parse(/^Add ("[^"]*")/.exec(advice)[1])
