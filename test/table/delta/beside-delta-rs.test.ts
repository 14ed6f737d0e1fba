import { expect, it } from 'vitest'
import { deltaRs } from '../../operations/helpers.ts'
import { describeWithPython, runPython } from '../../support/python.ts'
import { expectRefusal, liveBeside } from '../beside.ts'
import { manualLake } from '../manual.ts'

describeWithPython('beside delta-rs', () => {
  it('Sluice keeps its offsets and letters through all maintenance', { timeout: 180_000 }, async () => {
    await liveBeside((lake) => ({
      optimize: () => deltaRs(lake, 'table.optimize.compact()'),
      vacuum: () =>
        deltaRs(lake, 'table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)'),
      cleanLog: () => deltaRs(lake, 'table.create_checkpoint(); table.cleanup_metadata()'),
      addColumn: (name) =>
        deltaRs(lake, `from deltalake import Field\ntable.alter.add_columns(Field('${name}', 'string'))`),
      deleteWhere: (condition) => deltaRs(lake, `table.delete('${condition}')`),
      rows: lake.rows,
    }))
  })

  it.each([
    ['delta.constraints.positive', "add_constraint({'positive': '_offset >= 0'})"],
    [
      'delta.setTransactionRetentionDuration',
      "set_table_properties({'delta.setTransactionRetentionDuration': 'interval 1 day'})",
    ],
  ])('Sluice refuses %s', (name, call) => expectRefusal((lake) => deltaRs(lake, `table.alter.${call}`), name))

  it("the manual's DuckDB and Polars queries run", async () => {
    const { example, expected } = await manualLake()
    const answers = await runPython(
      `from readers import *
exec(input[1])
tables = [connect_duckdb().execute(input[0]).to_arrow_table(), busiest.to_arrow()]
print(json.dumps([[{name: str(value) for name, value in row.items()} for row in table.to_pylist()] for table in tables]))`,
      [example('DuckDB'), example('Polars')],
    )
    expect(answers).toEqual([expected, expected])
  })
})
