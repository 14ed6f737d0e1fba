import { readFileSync, writeFileSync } from 'node:fs'
import { configJsonSchema, configReference } from './config-reference.mjs'

writeFileSync('schemas/config.schema.json', configJsonSchema())
writeFileSync('docs/configuration.md', configReference(readFileSync('docs/configuration.md', 'utf8')))
