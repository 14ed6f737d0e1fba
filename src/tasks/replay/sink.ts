import { topicOfTable } from '../../config/routing.ts'
import { WriterSchema } from '../../formats/writer-schema.ts'
import { loadDataset, type Shared } from '../../lake/dataset.ts'
import { readSchemaFile } from '../../lake/schema-files.ts'
import type { ConfiguredTable } from '../../lake/tables.ts'
import type { SinkOptions } from '../../sink/options.ts'

/** The options of the table's own sink. A letter has had its grace, so "schema not found" is believed at once. */
export async function sinkForLetters(shared: Shared, { name, dataset }: ConfiguredTable): Promise<SinkOptions> {
  const { schemaRegistry } = shared.config
  const config = { ...shared.config, schemaRegistry: schemaRegistry && { ...schemaRegistry, notFoundGrace: 0 } }
  return (await loadDataset({ ...shared, config }, dataset)).sinkOptions(topicOfTable(dataset, name) ?? '')
}

export async function loadWriterSchema(file: string | undefined): Promise<WriterSchema | undefined> {
  if (file === undefined) return undefined
  const type = await readSchemaFile(file, '--writer-schema')
  return new WriterSchema(type)
}
