import { describe } from 'vitest'
import { DeltaFormat } from '../../../src/table/delta/delta-format.ts'
import { tableFormatContract } from '../contract.ts'

describe('Delta', () => tableFormatContract((store, options) => new DeltaFormat(store, options)))
