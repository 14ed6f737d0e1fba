"""Rewrites a table with delta-rs, with one column as a double, and with the codec that Sluice uses."""

import os
import sys

from deltalake import DeltaTable, QueryBuilder, WriterProperties, write_deltalake

path, column = sys.argv[1:]
table = DeltaTable(path)
names = [f'cast("{column}" as double) as "{column}"' if f.name == column else f'"{f.name}"' for f in table.schema().fields]
rows = QueryBuilder().register("t", table).execute(f"select {', '.join(names)} from t")
write_deltalake(table, rows, mode="overwrite", schema_mode="overwrite", writer_properties=WriterProperties(compression="SNAPPY"))
os._exit(0)  # The native readers' threads can abort the interpreter as it shuts down.
