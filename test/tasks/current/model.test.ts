import { testAgainstModel } from '../../support/current-model/judge.ts'
import { CURRENT } from '../../support/current-model/play.ts'
import { createLake } from '../../support/lake.ts'
import { describeWithPython, runPython } from '../../support/python.ts'

const READ = `from readers import *
print(json.dumps([rows_or_error(lambda: read(path, "duckdb")) for path in input]))`

describeWithPython('a current table in Delta, through random changes, replays, compactions and kills', () =>
  testAgainstModel(10, createLake, (lakes) =>
    runPython(
      READ,
      lakes.map((lake) => lake.path(CURRENT)),
    ),
  ),
)
