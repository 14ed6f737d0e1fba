import { MAX_SCHEMA_BYTES } from '../../core/schema-lookup.ts'
export const MAX_REFERENCES = 1000

/** No retry will help. The message suits a dead letter. */
export class UnusableSchemaError extends Error {}

/** The schema is not Avro. */
export class OtherFormatError extends UnusableSchemaError {}

export const tooLarge = () => new UnusableSchemaError(`the schema is larger than ${MAX_SCHEMA_BYTES >> 20} MiB`)
