import { WriterSchema } from '../../avro/writer-schema.ts'
import { topicOfTable } from '../../config/routing.ts'
import type { ConfiguredTable } from '../../config/tables.ts'
import type { SinkOptions } from '../../sink/options.ts'
import { loadDataset, type Shared } from '../dataset.ts'
import { readSchemaFile } from '../schema-files.ts'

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
