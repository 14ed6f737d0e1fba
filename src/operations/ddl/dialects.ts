import { pathToFileURL } from 'node:url'

/** Where a table is. */
export interface Place {
  /** An absolute path, or a URL. */
  store: string
  /** The table's folder in the store. */
  folder: string
}

interface Dialect {
  /** The name under which the engine is to know the table in this folder. */
  name(folder: string): string
  statement(name: string, place: Place): string[]
}

const doubling = (quote: string) => (text: string) => quote + text.replaceAll(quote, quote + quote) + quote
const literal = doubling("'")
const identifier = doubling('"')
const backticked = doubling('`')
/** For the engines in whose strings a backslash escapes. */
const escapedLiteral = (text: string) => `'${text.replace(/['\\]/g, '\\$&')}'`

/** Hive's metastore and Glue take no punctuation in a name, even in quotes. */
const metastoreName = (folder: string) => folder.replace(/[^\p{L}\p{M}\p{N}]/gu, '_').toLowerCase()

const urlOf = ({ store, folder }: Place) => `${store.replace(/\/$/, '')}/${folder}`
const isLocal = ({ store }: Place) => !store.includes('://')
const uriOf = (place: Place) => (isLocal(place) ? `file://${urlOf(place)}` : urlOf(place))

const copyFirst = (place: Place, engine: string) =>
  isLocal(place) ? [`-- ${engine} reads no local disk: copy the table to a bucket, and name that place here.`] : []

/** None lists the columns, so each engine follows the table's log as the schema grows. */
export const DIALECTS = {
  trino: {
    name: metastoreName,
    statement: (name, place) => [
      'CALL system.register_table(',
      '  schema_name => CURRENT_SCHEMA,',
      `  table_name => ${literal(name)},`,
      `  table_location => ${literal(uriOf(place))}`,
      ');',
    ],
  },
  athena: {
    name: metastoreName,
    statement: (name, place) => [
      ...copyFirst(place, 'Athena'),
      ...(isLocal(place) || place.store.startsWith('s3:') ? [] : ['-- Athena reads only S3: copy the table there.']),
      `CREATE EXTERNAL TABLE ${backticked(name)}`,
      `LOCATION ${escapedLiteral(`${urlOf(place)}/`)}`,
      "TBLPROPERTIES ('table_type' = 'DELTA');",
    ],
  },
  spark: {
    name: metastoreName,
    statement(name, place) {
      // Hadoop's client for S3 is s3a. Spark fills variables even inside a string, before it reads the escapes.
      const location = escapedLiteral(uriOf(place).replace(/^s3:/, 's3a:')).replaceAll('${', '\\u0024{')
      return [`CREATE TABLE ${backticked(name)} USING DELTA LOCATION ${location};`]
    },
  },
  snowflake: {
    // Snowflake reads a bare name as capitals, so this one needs no quotes in queries.
    name: (folder) => metastoreName(folder).toUpperCase(),
    statement: (name, place) => [
      ...copyFirst(place, 'Snowflake'),
      '-- Needs an external volume at store.url, and a catalog integration with TABLE_FORMAT = DELTA.',
      `CREATE ICEBERG TABLE ${identifier(name)}`,
      "  EXTERNAL_VOLUME = 'sluice_store'",
      "  CATALOG = 'sluice_delta'",
      `  BASE_LOCATION = ${escapedLiteral(`${place.folder}/`)};`,
    ],
  },
  duckdb: {
    name: (folder) => folder,
    statement(name, place) {
      const url = urlOf(place)
      // DuckDB takes a bare path's "%" for the start of an escape.
      const location = isLocal(place) && url.includes('%') ? pathToFileURL(url).href : url
      return [`CREATE VIEW ${identifier(name)} AS SELECT * FROM delta_scan(${literal(location)});`]
    },
  },
} satisfies Record<string, Dialect>

export type Engine = keyof typeof DIALECTS
