import { createIcebergLake, describeWithCatalog } from '../../support/catalog.ts'
import { testAgainstModel } from '../../support/current-model/judge.ts'
import { CURRENT } from '../../support/current-model/play.ts'

const READ = `from readers import rows_or_error
places = [Place(table.url, identifier) for identifier in input["identifiers"]]
print(json.dumps([rows_or_error(lambda: place.arrow("duckdb")) for place in places]))`

describeWithCatalog('a current table in Iceberg, through random changes, replays, compactions and kills', () =>
  testAgainstModel(4, createIcebergLake, (lakes) =>
    lakes[0].python(READ, { identifiers: lakes.map(({ namespace }) => [namespace, CURRENT]) }),
  ),
)
