import { pathToFileURL } from 'node:url'

/** Where a table is. */
export interface Place {
  /** An absolute path, or a URL. */
  store: string
  /** The table's folder in the store. */
  folder: string
}

/** Where a table is in an Iceberg REST catalog. */
export interface Entry {
  url: string
  warehouse: string | undefined
  namespace: string[]
  table: string
  needsSignIn: boolean
}

interface Dialect {
  /** The name under which the engine is to know the table in this folder. */
  name(folder: string): string
  statement(name: string, place: Place): string[]
  /** A catalog's table is registered already, so this shows the engine the catalog. */
  attachment(name: string, entry: Entry): string[]
  /** What a query then calls the table. */
  reference(name: string, entry: Entry | undefined): string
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

const signIn = ({ needsSignIn }: Entry) =>
  needsSignIn ? ["-- Add the engine's own settings for signing in to the catalog."] : []

/** Trino and DuckDB take a namespace's levels as one name. */
const qualified = ({ namespace, table }: Entry) => `${identifier(namespace.join('.'))}.${identifier(table)}`
const inSchema = (entry: Entry) => `sluice.${qualified(entry)}`
const inSparkCatalog = ({ namespace, table }: Entry) => `sluice.${[...namespace, table].map(backticked).join('.')}`

/** None lists the columns, so each engine follows the table's log as the schema grows. */
export const DIALECTS = {
  trino: {
    name: metastoreName,
    reference: (name, entry) => (entry ? inSchema(entry) : identifier(name)),
    statement: (name, place) => [
      'CALL system.register_table(',
      '  schema_name => CURRENT_SCHEMA,',
      `  table_name => ${literal(name)},`,
      `  table_location => ${literal(uriOf(place))}`,
      ');',
    ],
    attachment: (_, entry) => [
      ...signIn(entry),
      `-- The table is ${inSchema(entry)}.`,
      'CREATE CATALOG IF NOT EXISTS sluice USING iceberg WITH (',
      ...(entry.warehouse ? [`  "iceberg.rest-catalog.warehouse" = ${literal(entry.warehouse)},`] : []),
      `  "iceberg.rest-catalog.uri" = ${literal(entry.url)},`,
      `  "iceberg.catalog.type" = 'rest'`,
      ');',
    ],
  },
  athena: {
    name: metastoreName,
    reference: (name, entry) => (entry ? qualified(entry) : identifier(name)),
    statement: (name, place) => [
      ...copyFirst(place, 'Athena'),
      ...(isLocal(place) || place.store.startsWith('s3:') ? [] : ['-- Athena reads only S3: copy the table there.']),
      `CREATE EXTERNAL TABLE ${backticked(name)}`,
      `LOCATION ${escapedLiteral(`${urlOf(place)}/`)}`,
      "TBLPROPERTIES ('table_type' = 'DELTA');",
    ],
    attachment: (_, { namespace, table }) => [
      "-- Athena reads Iceberg tables only through Glue's catalog, where they need no statement.",
      `DESCRIBE ${backticked(namespace.join('.'))}.${backticked(table)};`,
    ],
  },
  spark: {
    name: metastoreName,
    reference: (name, entry) => (entry ? inSparkCatalog(entry) : backticked(name)),
    statement(name, place) {
      // Hadoop's client for S3 is s3a. Spark fills variables even inside a string, before it reads the escapes.
      const location = escapedLiteral(uriOf(place).replace(/^s3:/, 's3a:')).replaceAll('${', '\\u0024{')
      return [`CREATE TABLE ${backticked(name)} USING DELTA LOCATION ${location};`]
    },
    attachment: (_, entry) => [
      ...signIn(entry),
      `-- The table is ${inSparkCatalog(entry)}.`,
      'SET spark.sql.catalog.sluice = org.apache.iceberg.spark.SparkCatalog;',
      'SET spark.sql.catalog.sluice.type = rest;',
      `SET spark.sql.catalog.sluice.uri = ${backticked(entry.url)};`,
      ...(entry.warehouse ? [`SET spark.sql.catalog.sluice.warehouse = ${backticked(entry.warehouse)};`] : []),
    ],
  },
  snowflake: {
    // Snowflake reads a bare name as capitals, so this one needs no quotes in queries.
    name: (folder) => metastoreName(folder).toUpperCase(),
    reference: identifier,
    statement: (name, place) => [
      ...copyFirst(place, 'Snowflake'),
      '-- Needs an external volume at store.url, and a catalog integration with TABLE_FORMAT = DELTA.',
      `CREATE ICEBERG TABLE ${identifier(name)}`,
      "  EXTERNAL_VOLUME = 'sluice_store'",
      "  CATALOG = 'sluice_delta'",
      `  BASE_LOCATION = ${escapedLiteral(`${place.folder}/`)};`,
    ],
    attachment: (name, { url, namespace, table }) => [
      `-- Needs a catalog integration with CATALOG_SOURCE = ICEBERG_REST at ${url}.`,
      `CREATE ICEBERG TABLE ${identifier(name)}`,
      "  CATALOG = 'sluice_iceberg'",
      `  CATALOG_NAMESPACE = ${escapedLiteral(namespace.join('.'))}`,
      `  CATALOG_TABLE_NAME = ${escapedLiteral(table)}`,
      '  AUTO_REFRESH = TRUE;',
    ],
  },
  duckdb: {
    name: (folder) => folder,
    reference: identifier,
    statement(name, place) {
      const url = urlOf(place)
      // DuckDB takes a bare path's "%" for the start of an escape.
      const location = isLocal(place) && url.includes('%') ? pathToFileURL(url).href : url
      return [`CREATE VIEW ${identifier(name)} AS SELECT * FROM delta_scan(${literal(location)});`]
    },
    attachment(name, entry) {
      const options = `TYPE iceberg, ENDPOINT ${literal(entry.url)}${entry.needsSignIn ? '' : ", AUTHORIZATION_TYPE 'none'"}`
      return [
        ...signIn(entry),
        `ATTACH IF NOT EXISTS ${literal(entry.warehouse ?? '')} AS sluice (${options});`,
        `CREATE VIEW ${identifier(name)} AS SELECT * FROM ${inSchema(entry)};`,
      ]
    },
  },
} satisfies Record<string, Dialect>

export type Engine = keyof typeof DIALECTS
